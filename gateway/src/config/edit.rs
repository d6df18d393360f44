use toml_edit::{Array, DocumentMut, InlineTable, Item, Table, TableLike, Value};

use crate::error::{Error, Result};

/// Changes keys of `gateway.toml` and leaves the rest as written: comments, `${VAR}`, line ends.
pub struct Editor {
    document: DocumentMut,
    has_bom: bool,
    has_crlf: bool,
}

impl Editor {
    pub(super) fn new(text: &str) -> Result<Self> {
        let document = crate::text::without_bom(text).parse().map_err(Error::invalid)?;
        Ok(Self { document, has_bom: text.starts_with('\u{feff}'), has_crlf: text.contains("\r\n") })
    }

    pub(super) fn finish(self) -> String {
        let mut text = self.document.to_string();
        if self.has_crlf {
            text = text.replace("\r\n", "\n").replace('\n', "\r\n");
        }
        if self.has_bom {
            text.insert(0, '\u{feff}');
        }
        text
    }

    pub fn get(&self, path: &[&str]) -> Option<&Item> {
        path.iter().try_fold(self.document.as_item(), |item, key| item.get(key))
    }

    /// Makes sure that the table at `path` exists.
    pub fn table(&mut self, path: &[&str]) -> Result<&mut dyn TableLike> {
        let mut table: &mut dyn TableLike = self.document.as_table_mut();
        let mut is_inline = false;
        for (depth, key) in path.iter().enumerate() {
            // `[agents.name]` gets a header; `[agents]` needs none, and what lies deeper reads best inline.
            let fresh = if is_inline || depth > 1 {
                toml_edit::value(InlineTable::new())
            } else {
                let mut section = Table::new();
                section.set_implicit(depth + 1 < path.len() && depth == 0);
                Item::Table(section)
            };
            let item = table.entry(key).or_insert(fresh);
            is_inline = item.is_inline_table();
            let no_table =
                || Error::invalid(format!("`{}` in the config is not a table", path[..=depth].join(".")));
            table = item.as_table_like_mut().ok_or_else(no_table)?;
        }
        Ok(table)
    }

    pub fn set(&mut self, table: &[&str], key: &str, value: impl Into<Value>) -> Result<()> {
        let (table, mut value) = (self.table(table)?, value.into());
        match table.get_mut(key).and_then(Item::as_value_mut) {
            Some(old) => {
                *value.decor_mut() = old.decor().clone();
                *old = value;
            }
            None => _ = table.insert(key, Item::Value(value)),
        }
        Ok(())
    }

    pub fn set_list(&mut self, table: &[&str], key: &str, items: &[String]) -> Result<()> {
        self.set(table, key, Array::from_iter(items))
    }

    /// Adds the items that the list lacks.
    pub fn extend_list(&mut self, table: &[&str], key: &str, items: &[String]) -> Result<()> {
        let list = self.table(table)?.entry(key).or_insert(toml_edit::value(Array::new())).as_array_mut();
        let list = list.ok_or_else(|| Error::invalid(format!("`{key}` in the config is not a list")))?;
        for item in items {
            if !list.iter().any(|present| present.as_str() == Some(item)) {
                list.push(item);
            }
        }
        Ok(())
    }

    pub fn keep_only(&mut self, table: &[&str], key: &str) -> Result<()> {
        let table = self.table(table)?;
        let others: Vec<_> =
            table.iter().map(|(name, _)| name.to_owned()).filter(|name| name != key).collect();
        others.iter().for_each(|name| _ = table.remove(name));
        Ok(())
    }

    /// Returns whether there was anything to remove.
    pub fn remove(&mut self, table: &[&str], key: &str) -> bool {
        let exists = self.get(table).is_some_and(|table| table.get(key).is_some());
        exists && self.table(table).is_ok_and(|table| table.remove(key).is_some())
    }
}
