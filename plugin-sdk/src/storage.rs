use gateway_protocol::messages::{StorageDelete, StorageGet, StorageList, StorageSet};
use serde::{Serialize, de::DeserializeOwned};

use crate::{Error, Host, Result};

/// The plugin's own keys and JSON values, which outlive its process. Start at [`Host::storage`].
#[derive(Clone, Copy)]
pub struct Storage<'a>(pub(crate) &'a Host);

impl Storage<'_> {
    /// The value stored under `key`, if any.
    pub async fn get<T: DeserializeOwned>(self, key: &str) -> Result<Option<T>> {
        let stored = self.0.request(&StorageGet { key: key.into() }).await?;
        let value = stored.value.map(serde_path_to_error::deserialize).transpose();
        value.map_err(|error| Error::new(format!("invalid value stored under `{key}`: {error}")))
    }

    /// Stores a value, which is committed when this returns. One written as `null` deletes.
    pub async fn set(self, key: &str, value: impl Serialize) -> Result<()> {
        let request = StorageSet { key: key.into(), value: serde_json::to_value(value)? };
        self.0.request(&request).await.map(drop)
    }

    /// Removes a key, if it is there.
    pub async fn delete(self, key: &str) -> Result<()> {
        self.0.request(&StorageDelete { key: key.into() }).await.map(drop)
    }

    /// The keys that start with `prefix`, sorted.
    pub async fn list(self, prefix: &str) -> Result<Vec<String>> {
        Ok(self.0.request(&StorageList { prefix: prefix.into() }).await?.keys)
    }
}
