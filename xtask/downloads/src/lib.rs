//! From a source to files: archives, pins, kernels and images. Nothing here knows of guests.

pub mod archive;
pub mod cross;
pub mod disk_image;
mod docker_login;
mod index;
pub mod initramfs;
pub mod kernel;
pub mod kernel_image;
pub mod keys;
pub mod pins;
pub mod programs;
mod registry;
pub mod releases;
mod remote;
pub mod root;
pub mod rpms;
pub mod store;
pub mod tools;
pub mod ubuntu;
pub mod update;
