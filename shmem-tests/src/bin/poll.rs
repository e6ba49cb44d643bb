//! PEs that take turns, each spinning on a plain get. Were the get an ordinary load, the optimiser
//! would take it out of the loop, and the job would never end.

use symheap::prelude::*;

fn main() -> symheap::Result<()> {
    let world = symheap::init()?;
    let (me, n) = (world.my_pe(), world.n_pes());
    let turn: SymBox<usize> = world.alloc(0)?;
    let turns = world.alloc_slice::<usize>(2)?;
    let next = (me + 1) % n;

    // Each view is made before its loop, so that the loop has nothing but the get.
    let own = turn.local();
    while own.get() != me {}
    turn.on(next).put(me + 1);
    world.barrier();

    let first = turns.on(0).at(0);
    while first.get() != me {}
    first.put(me + 1);
    world.barrier();

    let (own, mut seen) = (turns.local().slice(1..), [0]);
    while seen != [me] {
        own.get(&mut seen);
    }
    turns.on(next).slice(1..).put(&[me + 1]);
    world.barrier();

    println!("PE {me} has had its turns");
    Ok(())
}
