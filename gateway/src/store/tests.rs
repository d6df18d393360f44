use gateway_protocol::messages::{ChatMessage, Classification, Role};
use tempfile::TempDir;

use super::*;

async fn open() -> (Store, TempDir) {
    let folder = TempDir::with_prefix("odd name?#%").unwrap();
    (Store::open(&folder.path().join("gateway.db")).await.unwrap(), folder)
}

fn letter(key: &str) -> NewLetter<String> {
    let conversation = Conversation { connection: "support".into(), id: "chat".into() };
    NewLetter { mailbox: Mailbox::Inbox, conversation, key: key.into(), body: format!("text {key}") }
}

async fn next(store: &Store, mailbox: Mailbox) -> Option<Letter<String>> {
    store.next_letter(mailbox, &letter("").conversation).await.unwrap()
}

#[tokio::test]
async fn a_newer_format_is_refused() {
    let (store, folder) = open().await;
    sqlx::query("INSERT INTO migrations VALUES (999)").execute(&store.writer).await.unwrap();
    let refusal = Store::open(&folder.path().join("gateway.db")).await.err().unwrap();
    assert!(refusal.message.contains("version 999") && refusal.message.contains("upgrade"), "{refusal}");
}

#[tokio::test]
async fn a_batch_past_the_backlog_stores_nothing() {
    let (store, _folder) = open().await;
    assert!(store.receive(&[letter("1"), letter("2")], 1).await.is_err());
    assert!(next(&store, Mailbox::Inbox).await.is_none());
}

#[tokio::test]
async fn a_reply_to_a_dropped_message_is_not_queued() {
    let (store, _folder) = open().await;
    store.receive(&[letter("1")], 9).await.unwrap();
    let waiting = next(&store, Mailbox::Inbox).await.unwrap();
    store.drop_waiting(&letter("").conversation).await.unwrap();
    store.finish(waiting.id, &[NewLetter { mailbox: Mailbox::Outbox, ..letter("reply") }]).await.unwrap();
    assert!(next(&store, Mailbox::Outbox).await.is_none());
}

#[tokio::test]
async fn pruning_takes_finished_letters_and_leaves_waiting_and_dead_ones() {
    let (store, _folder) = open().await;
    store.receive(&[letter("done"), letter("dead"), letter("waiting")], 9).await.unwrap();
    store.finish::<String>(next(&store, Mailbox::Inbox).await.unwrap().id, &[]).await.unwrap();
    store.fail(next(&store, Mailbox::Inbox).await.unwrap().id, "why", None).await.unwrap();
    assert_eq!(store.receive(&[letter("done")], 9).await.unwrap(), []);

    sqlx::query("UPDATE mail SET finished_at = 1").execute(&store.writer).await.unwrap();
    store.prune_mail(Duration::from_secs(60)).await.unwrap();
    assert_eq!(store.receive(&[letter("done")], 9).await.unwrap().len(), 1);
    assert_eq!(store.dead_letters().await.unwrap()[0].error, "why");
    assert_eq!(next(&store, Mailbox::Inbox).await.unwrap().key, "waiting");
}

#[tokio::test]
async fn history_is_the_latest_messages_within_count_and_size() {
    let (store, _folder) = open().await;
    let thread = Thread { session: "s", agent: "a", turn: "1" };
    let messages = ["one", "two", "six"].map(|text| ChatMessage::new(Role::User, text));
    store.append(thread, &messages).await.unwrap();
    let later = Thread { turn: "2", ..thread };
    assert_eq!(store.history(later, 2, 9999).await.unwrap(), messages[1..]);
    assert_eq!(store.history(later, 9, to_json(&messages[2]).len()).await.unwrap(), messages[2..]);
    assert_eq!(store.history(Thread { agent: "b", ..later }, 9, 9999).await.unwrap(), []);
}

#[tokio::test]
async fn pruning_shortens_a_history_and_keeps_its_taint() {
    let (store, _folder) = open().await;
    let thread = Thread { session: "s", agent: "a", turn: "1" };
    let messages = ["one", "two", "six"].map(|text| ChatMessage::new(Role::User, text));
    store.append(thread, &messages).await.unwrap();
    store.raise_taint("s", Classification::Confidential).await.unwrap();
    store.prune_sessions(Duration::from_secs(60), 2).await.unwrap();
    assert_eq!(store.turn_so_far(thread).await.unwrap(), messages[1..]);
    assert_eq!(store.taint("s").await.unwrap(), Classification::Confidential);
}
