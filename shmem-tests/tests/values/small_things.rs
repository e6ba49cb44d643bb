//! `agree`, `any` and `all`.

use symheap::ErrorKind;
use symheap::prelude::*;

pub fn check(team: &Team) {
    all_get_the_error_of_the_first_member_that_failed(team);
    any_and_all_see_every_member(team);
}

fn all_get_the_error_of_the_first_member_that_failed(team: &Team) {
    let (me, n) = (team.my_pe(), team.n_pes());
    assert_eq!(team.agree(Ok::<_, String>(me)), Ok(me));
    for (first, repeats) in (0..n).zip([1, 0, 5000].into_iter().cycle()) {
        let message = |pe| format!("é{pe}").repeat(repeats);
        let result = if me < first { Ok(()) } else { Err(message(me)) };
        let error = team.agree(result).unwrap_err();
        let others = match n - first {
            1 => String::new(),
            count => format!(" ({count} of {n} members failed)"),
        };
        let expected = format!("PE {}: {}{others}", team.world_pe(first), message(first));
        assert_eq!(error.to_string(), expected);
        assert_eq!(error.kind(), ErrorKind::Failed);
    }
}

fn any_and_all_see_every_member(team: &Team) {
    assert!(team.all(true) && !team.any(false));
    for pe in 0..team.n_pes() {
        assert!(team.any(team.my_pe() == pe));
        assert!(!team.all(team.my_pe() != pe));
    }
}
