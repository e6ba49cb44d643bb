# Turns targets.tsv and the runs of compare.sh into Markdown tables, and draws the ratios in `chart`.
# A side's figure is its second-best run, which one lucky run cannot move.
BEGIN { FS = "\t"; places[1] = "one_host"; places[2] = "tcp"; title[1] = "One host"; title[2] = "TCP on loopback" }

FNR == NR {
    if ($1 !~ /^#/ && $1 != "row") { rows[++n_rows] = $1; target["one_host", $1] = $2; target["tcp", $1] = $3 }
    next
}

# A score is larger for a faster run, whatever the unit.
{
    key = $1 SUBSEP $2 SUBSEP $3
    unit[$2] = $5
    score = is_time($2) ? 1 / $4 : $4 + 0
    if (score > best[key]) { second[key] = best[key]; best[key] = score } else if (score > second[key]) second[key] = score
    if ($3 ~ /^ompi/) peers[$3]
}

function is_time(row) { return unit[row] == "us" || unit[row] == "ms" }
function score_of(place, row, side,    key) { key = place SUBSEP row SUBSEP side; return second[key] ? second[key] : best[key] }
function digits(value) { return sprintf(value >= 100 ? "%.0f" : "%.3g", value) }
function shown(row, score) { return score ? digits(is_time(row) ? 1 / score : score) : "" }

# The axis is logarithmic, from 0.3 to 1000.
function x_of(panel, ratio) { return 150 + 400 * (panel - 1) + 100 * log(ratio / 0.3) / log(10) }
function draw(text) { print text > chart }

END {
    draw("<svg xmlns='http://www.w3.org/2000/svg' width='960' height='" 16 * n_rows + 80 "' font-family='sans-serif' font-size='11'>")
    draw("<rect width='100%' height='100%' fill='white'/>")
    for (p = 1; p <= 2; p++) {
        place = places[p]
        printf "%s### %s\n\n| row | unit | symheap | Rust API | best peer | which | ratio | target | floor |\n", p == 1 ? "" : "\n", title[p]
        print "| --- | --- | --: | --: | --: | --- | --: | --: | --: |"
        draw("<text x='" x_of(p, 1) "' y='16' font-weight='bold'>" title[p] ": speed as a multiple of the best peer's</text>")
        for (tick = 1; tick <= 1000; tick *= 10) {
            draw("<path d='M" x_of(p, tick) " 38v" 16 * n_rows + 8 "' stroke='#ccc'/><text x='" x_of(p, tick) "' y='34' text-anchor='middle'>" tick "x</text>")
        }
        for (r = 1; r <= n_rows; r++) {
            row = rows[r]; y = 28 + 16 * r
            if (p == 1) draw("<text x='140' y='" y + 10 "' text-anchor='end'>" row "</text>")
            ours = score_of(place, row, "symheap"); rust = score_of(place, row, "rust"); top = 0; which = ""
            for (peer in peers) if (score_of(place, row, peer) > top) { top = score_of(place, row, peer); which = peer }
            if (!ours && !rust) continue
            ratio = top && ours ? ours / top : 0
            goal = target[place, row] + 0
            verdict = !ratio ? "" : ratio < goal ? "**" digits(ratio) "**" : digits(ratio)
            printf "| %s | %s | %s | %s | %s | %s | %s | %s | %s |\n", row, unit[row], shown(row, ours), shown(row, rust),
                shown(row, top), which, verdict, goal ? goal : "", shown(row, score_of(place, row, "floor"))
            if (!ratio) continue
            from = x_of(p, 1); to = x_of(p, ratio > 1000 ? 1000 : ratio < 0.3 ? 0.3 : ratio)
            draw("<path d='M" from " " y + 6 "H" to "' stroke-width='11' stroke='" (ratio < goal ? "#d55e00" : "#0072b2") "'/>")
            if (goal) draw("<path d='M" x_of(p, goal) " " y - 1 "v14' stroke='black' stroke-width='2'/>")
        }
    }
    draw("<text x='150' y='" 16 * n_rows + 68 "'>A black mark is the target. An orange bar falls short of it.</text></svg>")
}
