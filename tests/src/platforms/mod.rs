//! Stand-ins for the messaging platforms. Each enforces its platform's rules, so a wrong request fails.

mod stand_in;
pub mod webhook;

pub use self::stand_in::{StandIn, unix_seconds};
