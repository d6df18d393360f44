use futures_util::future::join_all;

use super::*;

on_both![
    a_batch_past_the_backlog_stores_nothing_and_a_repeat_takes_no_room,
    one_message_sent_many_times_at_once_is_stored_once,
    a_reply_takes_the_place_of_its_message_and_keeps_its_progress,
    a_reply_to_a_dropped_message_is_not_queued,
    an_urgent_message_has_its_own_queue_until_it_is_deferred,
    a_dead_letter_can_be_revived_or_discarded,
    only_the_files_of_finished_messages_are_deleted,
    pruning_takes_finished_messages_and_leaves_waiting_and_dead_ones
];

async fn a_batch_past_the_backlog_stores_nothing_and_a_repeat_takes_no_room(location: &Location) {
    let store = location.open().await;
    assert!(store.receive(&[message("1"), message("2")], 1).await.is_err());
    assert!(next(&store, Mailbox::Inbox).await.is_none());
    assert_eq!(store.receive(&[message("1")], 1).await.unwrap(), [(Mailbox::Inbox, chat())]);
    assert_eq!(store.receive(&[message("1")], 1).await.unwrap(), []);
}

async fn one_message_sent_many_times_at_once_is_stored_once(location: &Location) {
    let store = location.open().await;
    let grown = join_all((0..8).map(async |_| store.receive(&[message("1")], 9).await.unwrap().len())).await;
    assert_eq!(grown.iter().sum::<usize>(), 1);
    assert!(store.has_received(&chat(), "1").await.unwrap());
}

async fn a_reply_takes_the_place_of_its_message_and_keeps_its_progress(location: &Location) {
    let store = location.open().await;
    store.receive(&[message("1")], 9).await.unwrap();
    let reply = NewMessage { mailbox: Mailbox::Outbox, ..message("reply") };
    store
        .finish_with_replies(
            next(&store, Mailbox::Inbox).await.unwrap().id,
            &EntryChange::default(),
            &[reply],
        )
        .await
        .unwrap();
    assert_eq!(store.unleased_queues().await.unwrap(), [(Mailbox::Outbox, chat())]);
    assert!(store.nth_latest_turn(Mailbox::Inbox, &chat(), 1).await.unwrap().is_some());
    assert!(store.nth_latest_turn(Mailbox::Inbox, &chat(), 2).await.unwrap().is_none());

    let id = next(&store, Mailbox::Outbox).await.unwrap().id;
    store.rewrite(id, &"in parts \0").await.unwrap();
    store.record_parts_sent(id, 2).await.unwrap();
    store.fail::<()>(id, "why", Some(from_millis(5)), None).await.unwrap();
    let QueuedMessage { body, parts_sent, attempts, not_before, .. } =
        next(&store, Mailbox::Outbox).await.unwrap();
    assert_eq!((&*body, parts_sent, attempts, not_before), ("in parts \0", 2, 1, from_millis(5)));
}

async fn a_reply_to_a_dropped_message_is_not_queued(location: &Location) {
    let store = location.open().await;
    store.receive(&[message("1")], 9).await.unwrap();
    let waiting = next(&store, Mailbox::Inbox).await.unwrap();
    store.drop_waiting(&chat()).await.unwrap();
    store
        .finish_with_replies(
            waiting.id,
            &EntryChange::default(),
            &[NewMessage { mailbox: Mailbox::Outbox, ..message("reply") }],
        )
        .await
        .unwrap();
    store.receive_and_drop(&[message("2")]).await.unwrap();
    store.receive(&[message("2")], 9).await.unwrap();
    assert_eq!(store.unleased_queues().await.unwrap(), []);
}

async fn an_urgent_message_has_its_own_queue_until_it_is_deferred(location: &Location) {
    let store = location.open().await;
    store.receive(&[message("1"), NewMessage { mailbox: Mailbox::Urgent, ..message("2") }], 9).await.unwrap();
    assert_eq!(store.unleased_queues().await.unwrap().len(), 2);
    store.defer(next(&store, Mailbox::Urgent).await.unwrap().id).await.unwrap();
    store
        .fail::<()>(next(&store, Mailbox::Inbox).await.unwrap().id, "why", Some(from_millis(5)), None)
        .await
        .unwrap();
    assert!(store.drop_retrying(&chat()).await.unwrap());
    assert_eq!(next(&store, Mailbox::Inbox).await.unwrap().key, "2");
}

async fn a_dead_letter_can_be_revived_or_discarded(location: &Location) {
    let store = location.open().await;
    store.receive(&[message("1"), message("2")], 9).await.unwrap();
    for _ in 0..2 {
        store.fail::<()>(next(&store, Mailbox::Inbox).await.unwrap().id, "a\0b", None, None).await.unwrap();
    }
    let dead = store.dead_letters(None, (0, u32::MAX)).await.unwrap();
    assert_eq!((&*dead[0].error, store.message_counts().await.unwrap()[0].count), ("a\u{fffd}b", 2));
    assert_eq!(
        (
            store.retry_dead(dead[1].id..=dead[1].id).await.unwrap(),
            store.discard(0..=i64::MAX).await.unwrap()
        ),
        (1, 1)
    );
    assert_eq!(next(&store, Mailbox::Inbox).await.unwrap().key, "2");
}

async fn pruning_takes_finished_messages_and_leaves_waiting_and_dead_ones(location: &Location) {
    let store = location.open().await;
    store.receive(&[message("done"), message("dead"), message("waiting")], 9).await.unwrap();
    store.finish(next(&store, Mailbox::Inbox).await.unwrap().id, &EntryChange::default()).await.unwrap();
    store.fail::<()>(next(&store, Mailbox::Inbox).await.unwrap().id, "why", None, None).await.unwrap();
    assert_eq!(store.receive(&[message("done")], 9).await.unwrap(), []);

    run(&store, "UPDATE mail SET finished_at = 1").await;
    prune(&store).await;
    assert_eq!(store.receive(&[message("done")], 9).await.unwrap().len(), 1);
    assert_eq!(store.dead_letters(None, (0, u32::MAX)).await.unwrap()[0].error, "why");
    assert_eq!(next(&store, Mailbox::Inbox).await.unwrap().key, "waiting");
}

async fn only_the_files_of_finished_messages_are_deleted(location: &Location) {
    let store = location.open().await;
    let files = (0..6).map(|id| InboxFile { id: id.to_string(), message: id / 5, data: "bytes".into() });
    store.receive_with_files(&[message("1"), message("2")], files.collect(), 9).await.unwrap();
    store.finish(next(&store, Mailbox::Inbox).await.unwrap().id, &EntryChange::default()).await.unwrap();
    store.delete_used_inbox_files().await.unwrap();
    for id in 0..5 {
        assert_eq!(store.inbox_file(&id.to_string()).await.unwrap(), None);
    }
    assert_eq!(store.inbox_file("5").await.unwrap(), Some(b"bytes".into()));
}
