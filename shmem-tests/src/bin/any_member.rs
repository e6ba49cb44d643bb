//! PE 0 of 3 receives from any member of a team. It is a program because the test harness has a
//! thread of its own, and a wait in a PE with two threads is never given up.

use std::thread;
use std::time::Duration;
use symheap::message::Match;

fn main() -> symheap::Result<()> {
    let world = symheap::init()?;
    let pair = world.split_strided(0, 2, 2)?;
    let receive = |team: &symheap::Team| team.recv(Match::any(), &mut [0u8]).map(drop);
    let send_late = || {
        thread::sleep(Duration::from_millis(400));
        world.send(0, &[7u8]);
    };
    match (std::env::args().nth(1).as_deref(), world.my_pe()) {
        (Some("deserted"), 0) => receive(&pair.expect("PE 0 is a member"))?,
        (Some("deserted"), 1) => drop(world.recv(Match::pe(0), &mut [0u8])?),
        (Some("late"), 0) => {
            receive(&world)?;
            thread::scope(|scope| {
                scope.spawn(send_late);
                receive(&world)
            })?;
        }
        (Some("late"), 2) => send_late(),
        _ => {}
    }
    Ok(())
}
