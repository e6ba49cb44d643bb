//! The handler that serves this PE's device memory to the PEs that do not map it.
//!
//! It waits for the thread that sent a request, but that is inside the library until it has the reply.

use super::direct;
use super::gpu::Gpu;
use super::queue::Site;
use super::request::{self, Request};
use super::segment::CHUNK;
use super::staging::{End, Stage};
use super::transfer::{Memory, Side, Transfer};
use crate::transport::server::{self, Handler};
use crate::transport::tagged::Header;
use crate::{Result, Signal, transport};
use std::sync::{Arc, Mutex, OnceLock};

const SITE: Site = Site::routine("serving another PE's transfer of device memory");

static STARTED: OnceLock<Result<()>> = OnceLock::new();

struct Server {
    gpu: &'static Gpu,
    stage: Mutex<Option<Stage>>,
}

/// Starts to serve, unless this PE does so already.
pub(super) fn serve(gpu: &'static Gpu) -> Result<()> {
    let stage = Mutex::default();
    let start = || server::register(request::TAG, Arc::new(Server { gpu, stage }));
    STARTED.get_or_init(start).clone()
}

pub(super) fn is_serving() -> bool {
    STARTED.get().is_some()
}

impl Handler for Server {
    fn handle(&self, header: Header, bytes: &[u8]) {
        let (gpu, ticket, mut reply) = (self.gpu, header.envelope.data, Vec::new());
        let request: Request = bytemuck::pod_read_unaligned(bytes);
        let Request {
            kind,
            offset,
            stride,
            block,
            count,
            value,
        } = request;
        let first = Memory::gpu(gpu.segment.base).plus(offset);
        match kind {
            request::KEYS => {
                let _entered = gpu.enter(SITE);
                reply = direct::keys(gpu, offset / CHUNK).unwrap_or_default();
            }
            request::SET | request::ADD => {
                let signal = if kind == request::SET {
                    Signal::Set(value)
                } else {
                    Signal::Add(value)
                };
                // SAFETY: the sender holds the object until it has the reply.
                gpu.blocking(SITE, |queue| unsafe {
                    gpu.signal_here(queue, first.address as u64, signal)
                });
            }
            _ => {
                let side = Side { first, stride };
                let transfer = Transfer {
                    from: side,
                    to: side,
                    block,
                    count,
                };
                let sender = transport::get().topology.peer(header.source);
                let mut ends = [End::Messages(sender, request.data_tag(ticket)), End::Direct];
                ends.rotate_left(usize::from(kind == request::GET));
                let mut stage = self.stage.lock().unwrap();
                // SAFETY: as above.
                unsafe {
                    (stage.get_or_insert_with(|| Stage::new(gpu, SITE)))
                        .run(gpu, SITE, transfer, ends)
                };
            }
        }
        server::reply(header.source, ticket, &mut reply);
    }
}
