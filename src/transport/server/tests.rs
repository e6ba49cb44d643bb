//! The server in real jobs.

use super::*;
use crate::job::Pe;
use crate::testing::Job;
use crate::transport::tagged::Header;
use std::sync::Arc;

const TAG: u64 = 1 << 60;

struct Reverse;

impl Handler for Reverse {
    fn handle(&self, header: Header, bytes: &[u8]) {
        let mut reversed = bytes.iter().rev().copied().collect();
        reply(header.source, header.envelope.data, &mut reversed);
    }
}

#[test]
fn requests_of_any_length_are_answered_by_a_pe_that_is_finalising() {
    let job = Job::new().pes([3]).env("SYMHEAP_PROGRESS", "manual");
    job.run(|world| {
        register(TAG, Arc::new(Reverse)).unwrap();
        world.barrier();
        if world.my_pe() != 0 {
            return;
        }
        for (len, pe) in [0, 1, 9000, 3 << 20]
            .into_iter()
            .flat_map(|len| [0, 1, 2].map(|pe| (len, pe)))
        {
            let request: Vec<u8> = (0..len).map(|index| (index % 251) as u8).collect();
            let ticket = Ticket::new(Pe(pe));
            send(Pe(pe), TAG, ticket.number(), &mut request.clone());
            assert!(ticket.redeem(&String::new).iter().rev().eq(&request));
        }
    });
}
