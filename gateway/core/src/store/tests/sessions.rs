use gateway_protocol::messages::{ChatMessage, Classification::*, Replacement, Role};

use super::*;

on_both![
    history_is_the_latest_messages_within_count_and_size,
    a_summary_replaces_the_history_but_not_what_a_turn_has_done,
    pruning_shortens_a_history_and_keeps_its_taint,
    pruning_spares_an_unfinished_turn,
    an_unused_session_that_takes_many_steps_is_pruned_whole,
    a_clock_that_jumps_ahead_deletes_nothing,
    replacements_keep_their_order_and_go_with_their_session
];

const THREAD: TurnRef = TurnRef { session: "s", agent: "a", turn: "1" };
const LATER: TurnRef = TurnRef { turn: "2", ..THREAD };

fn messages() -> [ChatMessage; 3] {
    ["one", "two", "six"].map(|text| ChatMessage::new(Role::User, text))
}

async fn taint(store: &Store, session: &str) -> Classification {
    store.taint_and_replacements(session).await.unwrap().0
}

async fn history_is_the_latest_messages_within_count_and_size(location: &Location) {
    let (store, messages) = (location.open().await, messages());
    store.append(THREAD, &messages).await.unwrap();
    assert_eq!(store.history(LATER, 2, 9999).await.unwrap(), messages[1..]);
    assert_eq!(store.history(LATER, 9, to_json(&messages[2]).len()).await.unwrap(), messages[2..]);
    assert_eq!(store.history(TurnRef { agent: "b", ..LATER }, 9, 9999).await.unwrap(), []);
}

async fn a_summary_replaces_the_history_but_not_what_a_turn_has_done(location: &Location) {
    let (store, summary) = (location.open().await, [ChatMessage::new(Role::User, "in short \0")]);
    store.append(THREAD, &messages()).await.unwrap();
    store.replace_history(TurnRef { turn: "summary", ..THREAD }, &summary).await.unwrap();
    assert_eq!(store.history(LATER, 9, usize::MAX).await.unwrap(), summary);
    assert_eq!(store.turn_so_far(THREAD.turn).await.unwrap(), messages());
}

async fn pruning_shortens_a_history_and_keeps_its_taint(location: &Location) {
    let store = location.open().await;
    store.append(THREAD, &messages()).await.unwrap();
    for level in [Confidential, Internal] {
        store.raise_taint("s", level).await.unwrap();
    }
    prune(&store).await;
    assert_eq!(store.turn_so_far(THREAD.turn).await.unwrap(), messages()[1..]);
    assert_eq!(taint(&store, "s").await, Confidential);

    store.raise_taint("token/t", Internal).await.unwrap();
    run(&store, "UPDATE sessions SET used_at = 1").await;
    prune(&store).await;
    assert_eq!((taint(&store, "s").await, taint(&store, "token/t").await), (Public, Internal));
}

async fn replacements_keep_their_order_and_go_with_their_session(location: &Location) {
    let (store, long) = (location.open().await, long_text());
    let entry = |fake: &str, real: &str| Replacement { fake: fake.into(), real: real.into() };
    store.add_replacements("s", &[entry("z", "1"), entry(&long, "2"), entry("z", "3")]).await.unwrap();
    assert_eq!(store.taint_and_replacements("s").await.unwrap().1, [entry("z", "3"), entry(&long, "2")]);
    store.delete_session("s").await.unwrap();
    assert_eq!(store.taint_and_replacements("s").await.unwrap().1, []);
}

async fn pruning_spares_an_unfinished_turn(location: &Location) {
    let store = location.open().await;
    store.receive(&[message("dead")], 9).await.unwrap();
    let id = next(&store, Mailbox::Inbox).await.unwrap().id;
    store.fail::<()>(id, "why", None, None).await.unwrap();
    store.append(TurnRef { turn: &turn_of(id), ..THREAD }, &messages()).await.unwrap();
    run(&store, "UPDATE sessions SET used_at = 1").await;
    prune(&store).await;
    assert_eq!(store.turn_so_far(&turn_of(id)).await.unwrap(), messages());

    store.discard(id..=id).await.unwrap();
    prune(&store).await;
    assert_eq!(store.turn_so_far(&turn_of(id)).await.unwrap(), []);
}

async fn an_unused_session_that_takes_many_steps_is_pruned_whole(location: &Location) {
    let store = location.open().await;
    for agent in (0..120).map(|number| number.to_string()) {
        store.append(TurnRef { agent: &agent, ..THREAD }, &messages()[..2]).await.unwrap();
    }
    run(&store, "UPDATE sessions SET used_at = 1").await;
    store.append(TurnRef { session: "used", ..THREAD }, &messages()[2..]).await.unwrap();
    prune(&store).await;
    assert_eq!(store.turn_so_far(THREAD.turn).await.unwrap(), messages()[2..]);
    assert_eq!(store.sessions_under("").await.unwrap(), ["used"]);
}

async fn a_clock_that_jumps_ahead_deletes_nothing(location: &Location) {
    let store = location.open().await;
    for session in ["fresh", "stale"] {
        store.raise_taint(session, Internal).await.unwrap();
    }
    prune(&store).await;
    // All that is stored moves a year back, which is how it looks to a clock that is a year ahead.
    let jump = "UPDATE sessions SET used_at = used_at - 31536000000;
                UPDATE sessions SET used_at = used_at - 600000 WHERE key = 'stale';
                UPDATE properties SET value = CAST(CAST(value AS BIGINT) - 31536000000 AS TEXT) WHERE name = 'pruned_at'";
    run(&store, jump).await;
    for _ in 0..2 {
        prune(&store).await;
        assert_eq!((taint(&store, "fresh").await, taint(&store, "stale").await), (Internal, Public));
    }
}
