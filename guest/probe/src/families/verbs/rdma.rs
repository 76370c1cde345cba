//! Verbs that make an RDMA device in software, and take what the rdma controller counts.

use std::fs::{self, File};
use std::io::{Read, Write};

use nix::errno::Errno;
use nix::libc::{IFF_TAP, O_RDWR, TUNSETIFF};
use nix::net::if_::if_nametoindex;
use nix::sys::socket::{AddressFamily, SockFlag, SockProtocol, SockType, socket};

use super::kernel_workers::{driver, ioctl};
use super::{Executor, Failure, Reply, Verb, Why, amount, done, files};
use crate::cgroup;

pub const VERBS: &[Verb] = &[Verb::new("rdma-device", device), Verb::new("rdma-context", context)];

const INTERFACE: &str = "peakrig-rdma";
/// `RDMA_NLDEV_CMD_NEWLINK` of `RDMA_NL_NLDEV`, with `NLM_F_REQUEST` and `NLM_F_ACK`.
const NEW_LINK: [u16; 2] = [5 << 10 | 3, 5];
const ATTRIBUTE_DEV_NAME: u16 = 2;
const ATTRIBUTE_NDEV_NAME: u16 = 51;
const ATTRIBUTE_LINK_TYPE: u16 = 65;
const GET_CONTEXT: u32 = 0;
const ALLOC_PD: u32 = 3;

/// Makes a device over a TAP interface, with which it goes, and gives its name.
fn device(executor: &mut Executor, words: &[String]) -> Reply {
    let lacking = || Failure::null(Why::LacksFeature, "rxe or siw");
    let link = socket(AddressFamily::Netlink, SockType::Raw, SockFlag::empty(), SockProtocol::NetlinkRDMA);
    let tap = driver(executor, "/dev/net/tun")?;
    let mut link = File::from(link.map_err(|_| lacking())?);
    // `struct ifreq`.
    let mut request = [0; 10];
    for (word, bytes) in request.iter_mut().zip(INTERFACE.as_bytes().as_chunks().0) {
        *word = u32::from_ne_bytes(*bytes);
    }
    request[4] = IFF_TAP as u32;
    ioctl(&tap, TUNSETIFF as u32, &mut request)?;
    // An earlier device may still be on its way out, so each has a name of its own.
    let name = format!("soft{}", if_nametoindex(INTERFACE)?);
    for kind in ["rxe", "siw"] {
        let mut message = [&[0; 4][..], NEW_LINK.map(u16::to_ne_bytes).as_flattened(), &[0; 8]].concat();
        for (key, text) in [(ATTRIBUTE_DEV_NAME, &*name), (ATTRIBUTE_NDEV_NAME, INTERFACE), (ATTRIBUTE_LINK_TYPE, kind)]
        {
            message.extend([text.len() as u16 + 5, key].map(u16::to_ne_bytes).as_flattened());
            message.extend(text.as_bytes());
            message.resize((message.len() + 1).next_multiple_of(4), 0);
        }
        let length = message.len() as u32;
        message[..4].copy_from_slice(&length.to_ne_bytes());
        link.write_all(&message)?;
        // A header, and the errno.
        let mut answer = [[0; 4]; 5];
        link.read_exact(answer.as_flattened_mut())?;
        match Errno::from_raw(-i32::from_ne_bytes(answer[4])) {
            Errno::UnknownErrno => {
                executor.keep(&words[0], tap);
                return Ok(name);
            }
            // The kernel has no such driver.
            Errno::EINVAL => {}
            errno => return Err(errno.into()),
        }
    }
    Err(lacking())
}

/// Opens a context, which is one `hca_handle`, with some protection domains, each of which is one `hca_object`.
fn context(executor: &mut Executor, words: &[String]) -> Reply {
    let mut nodes = fs::read_dir("/sys/class/infiniband_verbs").into_iter().flatten().flatten();
    let node = nodes.find(|node| cgroup::text(node.path().join("ibdev")).as_ref() == Some(&words[1]));
    let node = node.ok_or_else(|| Failure::null(Why::LacksFeature, "uverbs"))?.file_name();
    let mut file = files::open(executor, &format!("/dev/infiniband/{}", node.display()), O_RDWR)?;
    let mut command = |number: u32| {
        // Long enough for what a driver adds. Both lengths are in words of 4 bytes.
        let mut response = [0_i32; 16];
        let (lengths, address) = ([4, 16].map(u16::to_ne_bytes), response.as_mut_ptr().expose_provenance() as u64);
        file.write_all(&[&number.to_ne_bytes(), lengths.as_flattened(), &address.to_ne_bytes()].concat())
            .map(|()| response[0])
    };
    // It comes with a descriptor for events.
    nix::unistd::close(command(GET_CONTEXT)?)?;
    (0..amount::<u32>(&words[2])?).try_for_each(|_| command(ALLOC_PD).map(drop))?;
    executor.keep(&words[0], file);
    done()
}
