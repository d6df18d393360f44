use gateway_protocol::messages::{ChatMessage, Classification::*, Replacement, Role};

use super::*;

on_both![
    history_is_the_latest_messages_within_count_and_size,
    a_summary_replaces_the_history_but_not_what_a_turn_has_done,
    pruning_shortens_a_history_and_keeps_its_taint,
    replacements_keep_their_order_and_go_with_their_session
];

const THREAD: Thread = Thread { session: "s", agent: "a", turn: "1" };
const LATER: Thread = Thread { turn: "2", ..THREAD };

fn messages() -> [ChatMessage; 3] {
    ["one", "two", "six"].map(|text| ChatMessage::new(Role::User, text))
}

async fn history_is_the_latest_messages_within_count_and_size(place: &Place) {
    let (store, messages) = (place.open().await, messages());
    store.append(THREAD, &messages).await.unwrap();
    assert_eq!(store.history(LATER, 2, 9999).await.unwrap(), messages[1..]);
    assert_eq!(store.history(LATER, 9, to_json(&messages[2]).len()).await.unwrap(), messages[2..]);
    assert_eq!(store.history(Thread { agent: "b", ..LATER }, 9, 9999).await.unwrap(), []);
}

async fn a_summary_replaces_the_history_but_not_what_a_turn_has_done(place: &Place) {
    let (store, summary) = (place.open().await, [ChatMessage::new(Role::User, "in short \0")]);
    store.append(THREAD, &messages()).await.unwrap();
    store.replace_history(Thread { turn: "summary", ..THREAD }, &summary).await.unwrap();
    assert_eq!(store.history(LATER, 9, usize::MAX).await.unwrap(), summary);
    assert_eq!(store.turn_so_far(THREAD).await.unwrap(), messages());
}

async fn pruning_shortens_a_history_and_keeps_its_taint(place: &Place) {
    let store = place.open().await;
    store.append(THREAD, &messages()).await.unwrap();
    for level in [Confidential, Internal] {
        store.raise_taint("s", level).await.unwrap();
    }
    store.prune_sessions(Duration::from_secs(60), 2).await.unwrap();
    assert_eq!(store.turn_so_far(THREAD).await.unwrap(), messages()[1..]);
    assert_eq!(store.taint("s").await.unwrap(), Confidential);

    store.raise_taint("token/t", Internal).await.unwrap();
    run(&store, "UPDATE sessions SET used_at = 1").await;
    store.prune_sessions(Duration::from_secs(60), 2).await.unwrap();
    assert_eq!((store.taint("s").await.unwrap(), store.taint("token/t").await.unwrap()), (Public, Internal));
}

async fn replacements_keep_their_order_and_go_with_their_session(place: &Place) {
    let (store, long) = (place.open().await, long_text());
    let entry = |fake: &str, real: &str| Replacement { fake: fake.into(), real: real.into() };
    store.add_replacements("s", &[entry("z", "1"), entry(&long, "2"), entry("z", "3")]).await.unwrap();
    assert_eq!(store.replacements("s").await.unwrap(), [entry("z", "3"), entry(&long, "2")]);
    store.delete_session("s").await.unwrap();
    assert_eq!(store.replacements("s").await.unwrap(), []);
}
