//! Each PE greets its neighbour. Run it with `SYMHEAP_NPES=4 cargo run --example hello`.
fn main() -> symheap::Result<()> {
    let world = symheap::init()?;
    let (me, n) = (world.my_pe(), world.n_pes());
    let caller = world.alloc(0usize)?;
    caller.on((me + 1) % n).put(me);
    world.barrier();
    println!("PE {me} of {n}: hello from PE {}", caller.local().get());
    Ok(())
}
