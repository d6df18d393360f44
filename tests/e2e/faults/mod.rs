//! One gateway, with too little of something.

#[cfg(target_os = "linux")]
mod full_disk;
mod slow_clients;
