//! `.npy` files, against real NumPy.

use crate::serial::*;
use fastrand::Rng;
use rustix::process::{Resource, Rlimit, setrlimit};
use shmem_tests::assert_mentions;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use symheap::Team;
use symheap::array::Grid;
use symheap::num_complex::Complex;
use symheap::testing::Job;

/// Runs `body` in an empty folder that is this job's own.
fn in_folder(world: &Team, body: impl FnOnce(&Path)) {
    let name = format!("npy {} $(x)", world.broadcast(std::process::id(), 0));
    let folder = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(name);
    fs::create_dir_all(&folder).unwrap();
    body(&folder);
    alone(world, || fs::remove_dir_all(&folder).unwrap());
}

fn alone(world: &Team, body: impl FnOnce()) {
    world.barrier();
    (world.my_pe() == 0).then(body);
    world.barrier();
}

fn numpy(world: &Team, folder: &Path, program: &str) {
    alone(world, || {
        let mut python = Command::new("/usr/bin/python3");
        python.args(["-c", &format!("import numpy as np\n{program}")]);
        assert!(python.current_dir(folder).status().unwrap().success());
    });
}

#[test]
fn files_pass_between_numpy_and_any_layout() {
    const WRITE: &str = "
a = np.arange(1, 5 * 6 * 7 + 1).reshape(5, 6, 7)
for version in 1, 2, 3:
    for order in 'CF':
        for end in '<>':
            with open(f'{version}{order}{end}.npy', 'wb') as file:
                np.lib.format.write_array(file, a.astype(end + 'u8', order=order), (version, 0))
np.save('complex.npy', (np.arange(9) + 2j).astype('>c8'))
np.save('long.npy', np.asfortranarray(np.arange(1, 500 * 601 + 1, dtype='u8').reshape(500, 601)))";
    const CHECK: &str = "
for name in '1C<', 'complex', 'long':
    theirs, ours = np.load(name + '.npy'), np.load('our ' + name + '.npy')
    assert ours.dtype.name == theirs.dtype.name and np.array_equal(ours, theirs), name
assert np.load('empty.npy').shape == (0, 3) and np.load('empty.npy').dtype == np.int8";
    Job::new().pes([1, 6]).run(|world| {
        in_folder(world, |folder| {
            numpy(world, folder, WRITE);
            let (rng, n) = (&mut Rng::with_seed(1), world.n_pes());
            for case in 0..12 {
                let name = format!("{}{}.npy", case / 4 + 1, ["C<", "C>", "F<", "F>"][case % 4]);
                let mut array = world
                    .alloc_array(&random_grid(rng, [5, 6, 7], n).ghosts(case % 2))
                    .unwrap();
                array.load_npy(folder.join(&name)).unwrap();
                assert_same(&array, &numbered(&[5, 6, 7]));
                array.save_npy(folder.join("our 1C<.npy")).unwrap();
            }
            let mut long = world
                .alloc_array::<u64, 2>(&Grid::new([500, 601]).ghosts(1))
                .unwrap();
            long.load_npy(folder.join("long.npy")).unwrap();
            long.save_npy(folder.join("our long.npy")).unwrap();
            let mut complex = world
                .alloc_array::<Complex<f32>, 1>(&Grid::new([9]))
                .unwrap();
            complex.load_npy(folder.join("complex.npy")).unwrap();
            complex.save_npy(folder.join("our complex.npy")).unwrap();
            let mut empty = world.alloc_array::<i8, 2>(&Grid::new([0, 3])).unwrap();
            empty.save_npy(folder.join("empty.npy")).unwrap();
            empty.load_npy(folder.join("empty.npy")).unwrap();
            numpy(world, folder, CHECK);
        });
    });
}

#[test]
fn a_bad_file_is_named_on_every_member_and_changes_nothing() {
    const WRITE: &str = "
np.save('shape.npy', np.zeros((5, 4), 'u8'))
np.save('type.npy', np.zeros((4, 5), 'f8'))
np.save('record.npy', np.zeros((4, 5), [('x', 'u8')]))
np.savez('archive.npz', np.zeros((4, 5), 'u8'))
np.savetxt('text.npy', np.zeros((4, 5)))
np.save('whole.npy', np.zeros((4, 5), 'u8'))
for name, end in ('short', -1), ('stub', 20), ('nothing', 0):
    open(name + '.npy', 'wb').write(open('whole.npy', 'rb').read()[:end])";
    Job::new().run(|world| {
        in_folder(world, |folder| {
            numpy(world, folder, WRITE);
            let whole = numbered(&[4, 5]);
            let mut array = distributed(world, &Grid::new([4, 5]), &whole);
            for (name, texts) in [
                ("missing.npy", &["No such file"][..]),
                ("shape.npy", &["[5, 4]", "[4, 5]"]),
                ("type.npy", &["'<f8'", "u64"]),
                ("record.npy", &["'x'", "u64"]),
                ("archive.npz", &["not a .npy file"]),
                ("text.npy", &["not a .npy file"]),
                ("short.npy", &["cut short", "287 bytes", "288"]),
                ("stub.npy", &["cut short"]),
                ("nothing.npy", &["cut short"]),
                (".", &["not a regular file"]),
            ] {
                let error = array.load_npy(folder.join(name)).unwrap_err();
                assert_mentions(&error, &[texts, &[name, "PE 0"]].concat());
                assert_same(&array, &whole);
            }
            let own = folder.join(format!("{}.npy", world.my_pe()));
            assert_mentions(
                &array.save_npy(own).unwrap_err(),
                &["\"1.npy\"", "\"0.npy\""],
            );
        });
    });
}

#[test]
fn a_save_that_fails_on_one_member_leaves_the_old_file_and_nothing_else() {
    Job::new().run(|world| {
        in_folder(world, |folder| {
            let (whole, link) = (numbered(&[600, 700]), folder.join("link.npy"));
            let mut array = distributed(world, &Grid::new([600, 700]).pes([3, 1]), &whole);
            array.save_npy(folder.join("u.npy")).unwrap();
            alone(world, || {
                std::os::unix::fs::symlink("u.npy", &link).unwrap()
            });
            array.save_npy(&link).unwrap();
            assert!(link.is_symlink());

            array.view_mut().fill(0);
            assert_mentions(
                &array.save_npy(folder).unwrap_err(),
                &["not a regular file"],
            );
            assert_mentions(
                &array.save_npy(folder.join("no/u.npy")).unwrap_err(),
                &["No such file"],
            );
            if world.my_pe() == 2 {
                // SAFETY: ignoring a signal installs no handler.
                unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
                setrlimit(
                    Resource::Fsize,
                    Rlimit {
                        current: Some(1 << 20),
                        maximum: None,
                    },
                )
                .unwrap();
            }
            assert_mentions(
                &array.save_npy(&link).unwrap_err(),
                &["PE 2", "link.npy", "File too large"],
            );
            array.load_npy(&link).unwrap();
            assert_same(&array, &whole);
            assert_eq!(fs::read_dir(folder).unwrap().count(), 2);
        });
    });
}
