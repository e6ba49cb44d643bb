//! Passes file descriptors between the processes of a host, through an abstract Unix socket.

use rustix::io::{Errno, IoSlice, IoSliceMut};
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::fs::MetadataExt;

/// The words that go with a descriptor.
pub(crate) type Label = [u64; 3];

/// It never blocks. Any process of its network namespace can send to it.
pub(crate) struct DescriptorSocket(OwnedFd);

fn address(name: u64) -> io::Result<SocketAddrUnix> {
    Ok(SocketAddrUnix::new_abstract_name(
        format!("symheap-{name:016x}").as_bytes(),
    )?)
}

/// A number that is equal in processes that can reach each other's sockets.
pub(crate) fn namespace() -> u64 {
    std::fs::metadata("/proc/self/ns/net").map_or(0, |namespace| namespace.ino())
}

impl DescriptorSocket {
    pub fn bind(name: u64) -> io::Result<Self> {
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let socket = net::socket_with(AddressFamily::UNIX, SocketType::DGRAM, flags, None)?;
        net::bind(&socket, &address(name)?)?;
        Ok(Self(socket))
    }

    /// Says whether the socket with this name had room.
    pub fn send(&self, name: u64, label: Label, descriptor: BorrowedFd) -> io::Result<bool> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let (descriptors, bytes) = ([descriptor], [IoSlice::new(bytemuck::bytes_of(&label))]);
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&descriptors));
        match net::sendmsg_addr(
            &self.0,
            &address(name)?,
            &bytes,
            &mut control,
            SendFlags::empty(),
        ) {
            Ok(_) => Ok(true),
            Err(Errno::AGAIN | Errno::TOOMANYREFS) => Ok(false),
            Err(cause) => Err(cause.into()),
        }
    }

    /// The next message, if one waits. It lacks its descriptor if this process has too many.
    pub fn receive(&self) -> Option<(Label, Option<OwnedFd>)> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let (mut label, mut control) = (Label::default(), RecvAncillaryBuffer::new(&mut space));
        let mut bytes = [IoSliceMut::new(bytemuck::bytes_of_mut(&mut label))];
        net::recvmsg(&self.0, &mut bytes, &mut control, RecvFlags::CMSG_CLOEXEC).ok()?;
        let descriptor = control.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
            _ => None,
        });
        Some((label, descriptor))
    }
}
