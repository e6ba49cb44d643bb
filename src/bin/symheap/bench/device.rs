//! Puts and gets between pairs, with the buffers of one side or both on the GPU.

use super::catalogue::Operation;
use super::data::{Pattern, check};
use super::options::{Memory, Options};
use super::pairing::{Role, Shape};
use super::timing::timed;
use crate::command::Failure;
use std::ops::Range;
use std::sync::OnceLock;
use symheap::cuda::{DeviceTeam, Source, Stream, SymDeviceSlice};
use symheap::prelude::*;

enum Buffer {
    Host(SymSlice<u8>),
    Device(SymDeviceSlice<u8>),
}

/// Evaluates `$body` with a view of a part of a PE's buffer, whichever memory has that.
macro_rules! with_view {
    ($view:ident = $buffer:expr, $pe:expr, $part:expr => $body:expr) => {
        match $buffer {
            Buffer::Host(slice) => {
                let $view = slice.on($pe).slice($part);
                $body
            }
            Buffer::Device(slice) => {
                let $view = slice.on($pe).slice($part);
                $body
            }
        }
    };
}

impl Buffer {
    fn store(
        &self,
        stream: &Stream<'static>,
        pe: usize,
        part: Range<usize>,
        source: impl Source<'static, u8>,
    ) {
        with_view!(target = self, pe, part => stream.copy(source, target));
    }
}

pub struct Rig<'a> {
    world: &'a World,
    role: Role,
    stream: Stream<'static>,
    /// The bytes of one operation.
    len: usize,
    /// What this PE operates from, and what its partner operates on.
    buffers: [Buffer; 2],
    pattern: Option<Pattern>,
}

impl<'a> Rig<'a> {
    pub fn new(
        world: &'a World,
        options: &Options,
        role: Role,
        len: usize,
        shape: Shape,
    ) -> Result<Self, Failure> {
        static GPUS: OnceLock<symheap::Result<DeviceTeam>> = OnceLock::new();
        let gpus = GPUS.get_or_init(|| world.device()).clone()?;
        let buffer = |memory| match memory {
            Memory::Host => world
                .alloc_slice_with(len * shape.window, |_| 1)
                .map(Buffer::Host),
            Memory::Device => gpus.alloc_slice(len * shape.window).map(Buffer::Device),
        };
        Ok(Self {
            world,
            role,
            stream: gpus.stream(&gpus.context().new_stream()?),
            len,
            buffers: [buffer(options.memory[0])?, buffer(options.memory[1])?],
            pattern: options.verify.then(Pattern::default),
        })
    }

    /// Times `count` operations. A batch is complete before the next one starts.
    pub fn transfers(
        &mut self,
        operation: Operation,
        shape: Shape,
        count: usize,
    ) -> Result<f64, Failure> {
        let (me, partner, stream) = (self.world.my_pe(), self.role.partner, &self.stream);
        let [mut from, mut to] = [(&self.buffers[0], me), (&self.buffers[1], partner)];
        if operation == Operation::Get {
            (from, to) = (to, from);
        }
        let used = count.min(shape.window) * self.len;
        if let Some(pattern) = &mut self.pattern {
            let mut values = vec![0; used];
            to.0.store(stream, me, 0..used, &values);
            pattern.advance();
            pattern.fill(me, &mut values);
            from.0.store(stream, me, 0..used, &values);
        }
        let seconds = timed(self.world, || {
            for slots in shape.batches(if self.role.starts { count } else { 0 }) {
                for part in slots.map(|slot| slot * self.len..(slot + 1) * self.len) {
                    with_view!(source = from.0, from.1, part.clone() => to.0.store(stream, to.1, part, source));
                }
                stream.quiet();
                stream.synchronize();
            }
        });
        let has_data = if operation == Operation::Get {
            self.role.starts
        } else {
            self.role.serves
        };
        if let Some(pattern) = self.pattern.filter(|_| has_data) {
            let found = with_view!(view = to.0, me, 0..used => view.to_vec());
            check(&found, |index| pattern.at(partner, index))?;
        }
        Ok(seconds)
    }
}
