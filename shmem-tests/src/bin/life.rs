//! A PE for the tests of a job's life. The first argument says what happens to PE 1.

use std::error::Error;
use std::process::{self, Command};
use std::time::SystemTime;

use symheap::prelude::*;

fn main() -> Result<(), Box<dyn Error>> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    // In a PE, `wrapped COMMAND` runs the real PE as a child, as a wrapper script does.
    if let [first, program, rest @ ..] = &args[..]
        && first == "wrapped"
        && std::env::var_os("PMI_FD").is_some()
    {
        process::exit(
            Command::new(program)
                .args(rest)
                .status()?
                .code()
                .unwrap_or(1),
        );
    }
    if args == ["drop-world"] {
        return use_a_handle_without_its_world();
    }
    let world = symheap::init()?;
    let (me, n) = (world.my_pe(), world.n_pes());
    let mailbox: SymBox<usize> = world.alloc(usize::MAX)?;
    mailbox.on((me + 1) % n).put(me);
    world.barrier();
    assert_eq!(mailbox.on(me).get(), (me + n - 1) % n);
    println!(
        "ready: {me} of {n}, process {}, arguments {args:?}",
        process::id()
    );
    world.barrier();

    if let (1, [fate, rest @ ..]) = (me, &args[..]) {
        println!("now: {}", SystemTime::UNIX_EPOCH.elapsed()?.as_millis());
        match fate.as_str() {
            "panic" => panic!("out of luck"),
            "error" => return Err("out of luck".into()),
            "abort" => process::abort(),
            // SAFETY: `raise` has no preconditions.
            "kill" => _ = unsafe { libc::raise(libc::SIGKILL) },
            "kill-launcher" => {
                // SAFETY: neither call takes a pointer.
                unsafe { libc::kill(libc::getppid(), libc::SIGKILL) };
                hang()
            }
            "exit" => process::exit(rest[0].parse()?),
            // SAFETY: `_exit` has no preconditions.
            "vanish" => unsafe { libc::_exit(0) },
            "hang" => hang(),
            "spawn" => println!(
                "child: {}",
                Command::new(&rest[0]).args(&rest[1..]).status()?
            ),
            _ => {}
        }
    }
    world.barrier();
    Ok(())
}

fn use_a_handle_without_its_world() -> Result<(), Box<dyn Error>> {
    let world = symheap::init()?;
    let count: SymBox<usize> = world.alloc(0)?;
    drop(world);
    count.on(0).fetch_add(1);
    count.team().barrier();
    println!("counted {}", count.on(0).get());
    Ok(())
}

fn hang() -> ! {
    loop {
        std::thread::park();
    }
}
