//! The network between a node and its database, on loopback, which a test can break.

use reqwest::Url;
use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinHandle,
};

use crate::Database;

pub struct Relay {
    /// The database, by way of the relay.
    pub url: Url,
    link: watch::Sender<Link>,
    task: JoinHandle<()>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Link {
    Up,
    /// Connections are closed, old and new.
    Cut,
    /// Connections stay open, but nothing passes until the link is up again.
    Silent,
}

impl Relay {
    pub async fn to(database: &Database) -> Self {
        let (listener, mut url) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), database.url.clone());
        let target = url.socket_addrs(|| Some(5432)).unwrap()[0];
        url.set_ip_host(listener.local_addr().unwrap().ip()).unwrap();
        url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
        let (link, watched) = watch::channel(Link::Up);
        let task = tokio::spawn(async move {
            loop {
                let (near, _) = listener.accept().await.unwrap();
                tokio::spawn(carry(near, TcpStream::connect(target).await.unwrap(), watched.clone()));
            }
        });
        Self { url, link, task }
    }

    pub fn set(&self, link: Link) {
        self.link.send_replace(link);
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn carry(mut near: TcpStream, mut far: TcpStream, mut link: watch::Receiver<Link>) {
    _ = (near.set_nodelay(true), far.set_nodelay(true));
    let mut copying = std::pin::pin!(copy_bidirectional(&mut near, &mut far));
    loop {
        let state = *link.borrow_and_update();
        if state == Link::Cut {
            return;
        }
        tokio::select! {
            biased;
            changed = link.changed() => if changed.is_err() { return },
            _ = &mut copying, if state == Link::Up => return,
        }
    }
}
