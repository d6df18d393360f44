//! Tests of schema versions, and of copying one store into another.

use std::collections::BTreeSet;

use super::*;
use crate::store::{sql, transfer::TABLES};

on_both![
    a_newer_format_is_refused,
    a_copy_leaves_no_column_out,
    a_copy_there_and_back_is_whole_and_never_gives_an_id_out_again
];

async fn a_newer_format_is_refused(location: &Location) {
    run(&location.open().await, "INSERT INTO migrations VALUES (999)").await;
    let refusal = location.try_open().await.err().unwrap();
    assert!(refusal.message.contains("version 999") && refusal.message.contains("upgrade"), "{refusal}");
}

async fn a_copy_leaves_no_column_out(location: &Location) {
    let store = location.open().await;
    let columns = match store.is_shared() {
        true => {
            "SELECT table_name || '.' || column_name FROM information_schema.columns
             WHERE table_schema = 'public' AND is_generated = 'NEVER'
               AND table_name NOT IN ('migrations', 'cluster', 'shared_files', 'nodes', 'leases', 'editions')"
        }
        false => {
            "SELECT tables.name || '.' || columns.name FROM sqlite_schema AS tables, pragma_table_info(tables.name) AS columns
             WHERE tables.type = 'table' AND tables.name NOT IN ('migrations', 'sqlite_sequence')
               AND tables.name NOT LIKE 'memory_words%' AND tables.name NOT LIKE 'transcript_words%'"
        }
    };
    let columns: Vec<String> = sql::query_scalar(columns).fetch_all(&store.readers()).await.unwrap();
    let copied = TABLES.iter().flat_map(|it| {
        it.numbers.iter().chain(it.texts).chain(it.blobs).map(|column| format!("{}.{column}", it.name))
    });
    assert_eq!(BTreeSet::from_iter(copied), BTreeSet::from_iter(columns));
}

async fn a_copy_there_and_back_is_whole_and_never_gives_an_id_out_again(location: &Location) {
    let (first, last) = (Location::sqlite(), Location::sqlite());
    let (original, copy, back) = (first.open().await, location.open().await, last.open().await);
    original.receive(&Vec::from_iter((1..=600).map(|key| message(&key.to_string()))), 999).await.unwrap();
    original.remember(OWNER, "the café", Classification::Internal, 9).await.unwrap();
    run(&original, "DELETE FROM mail WHERE id > 550").await;
    original.copy_into(&copy).await.unwrap();
    let rows = copy.copy_into(&back).await.unwrap().iter().map(|table| table.rows).sum::<u64>();
    assert_eq!(rows, 552);
    back.load_person_salt().await.unwrap();
    assert_eq!(back.person(&["ada"]), original.person(&["ada"]));
    assert!(original.copy_into(&copy).await.unwrap_err().message.contains("already holds data"));

    for store in [&copy, &back] {
        assert_eq!(next(store, Mailbox::Inbox).await.unwrap().body, "text 1");
        store.receive(&[NewMessage { mailbox: Mailbox::Outbox, ..message("new") }], 9).await.unwrap();
        assert_eq!(next(store, Mailbox::Outbox).await.unwrap().id, 601);
        store.remember(OWNER, "a new cafe", Classification::Public, 9).await.unwrap();
        assert_eq!(store.search_memories(OWNER, "cafe", Classification::Internal, 9).await.unwrap().len(), 2);
    }
}

#[test]
fn both_kinds_of_store_are_at_one_version() {
    assert_eq!(sqlite::MIGRATIONS.last().unwrap().0, postgres::MIGRATIONS.last().unwrap().0);
}

#[tokio::test]
async fn a_message_in_any_earlier_sqlite_format_is_still_there() {
    for known in 1..sqlite::MIGRATIONS.len() {
        let folder = TempDir::new().unwrap();
        let file = folder.path().join("gateway.db");
        let old = sqlite::Sqlite::open(&file, &sqlite::MIGRATIONS[..known]).await.unwrap();
        let insert = "INSERT INTO mail (mailbox, connection, conversation, key, body)
                      VALUES ('inbox', 'support', 'chat', '1', '\"old\"')";
        old.writer.run(sql::script(insert).into()).await.unwrap();
        old.close().await;
        assert_eq!(next(&Store::open(&file).await.unwrap(), Mailbox::Inbox).await.unwrap().body, "old");
    }
}
