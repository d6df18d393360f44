-- The files of a message that waits for its turn. They are deleted once it is answered.
CREATE TABLE inbox_files (
    id TEXT PRIMARY KEY,
    message BIGINT NOT NULL REFERENCES mail ON DELETE CASCADE,
    data BLOB NOT NULL
);
CREATE INDEX inbox_files_by_message ON inbox_files (message);

-- The images and PDFs that a session's history refers to. `id` comes from the session, the person and the bytes.
CREATE TABLE attachments (
    id TEXT PRIMARY KEY,
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    person TEXT NOT NULL,
    sent_at BIGINT NOT NULL,
    data BLOB NOT NULL
);
CREATE INDEX attachments_by_session ON attachments (session, sent_at);
CREATE INDEX attachments_by_age ON attachments (sent_at);

-- `timing` is what `due_at` was worked out from. A schedule with no more runs has no `due_at`.
CREATE TABLE schedules (
    name TEXT PRIMARY KEY,
    timing TEXT NOT NULL,
    due_at BIGINT
);

-- `text` has passed the outbound hooks.
CREATE TABLE reminders (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    person TEXT NOT NULL,
    connection TEXT NOT NULL,
    conversation TEXT NOT NULL,
    text TEXT NOT NULL,
    taint BIGINT NOT NULL,
    due_at BIGINT NOT NULL
);
CREATE INDEX reminders_by_time ON reminders (due_at);
CREATE INDEX reminders_by_person ON reminders (person);

-- `day` is a date in the agent's time zone, and `cost` is in billionths of the operator's currency.
CREATE TABLE usage (
    day TEXT NOT NULL,
    agent TEXT NOT NULL,
    person TEXT NOT NULL,
    model TEXT NOT NULL,
    connection TEXT NOT NULL,
    actor TEXT NOT NULL,
    requests BIGINT NOT NULL,
    input_tokens BIGINT NOT NULL,
    output_tokens BIGINT NOT NULL,
    cached_tokens BIGINT NOT NULL,
    cost BIGINT NOT NULL,
    PRIMARY KEY (day, agent, person, model, connection)
);

-- The sums of `usage`, so that checking an agent's budget costs the same however many people write to it.
CREATE TABLE usage_totals (
    day TEXT NOT NULL,
    agent TEXT NOT NULL,
    tokens BIGINT NOT NULL,
    cost BIGINT NOT NULL,
    PRIMARY KEY (day, agent)
);

-- What was said and done in each session, for the operator. Unlike `messages`, it outlasts /new.
-- `spaced` is the text again, if its script has no spaces, with one between all characters. `attempts` has a line of JSON
-- for each attempt at a message's turn, and `mail` is the entry's row in the inbox or the outbox.
CREATE TABLE transcript (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    session TEXT NOT NULL,
    at BIGINT NOT NULL,
    kind TEXT NOT NULL,
    person TEXT NOT NULL DEFAULT '',
    sender TEXT NOT NULL DEFAULT '',
    name TEXT NOT NULL DEFAULT '',
    text TEXT NOT NULL,
    spaced TEXT NOT NULL DEFAULT '',
    outcome TEXT NOT NULL DEFAULT '',
    attempts TEXT NOT NULL DEFAULT '',
    mail BIGINT
);
CREATE INDEX transcript_by_session ON transcript (session);
CREATE INDEX transcript_by_time ON transcript (at);
CREATE INDEX transcript_by_mail ON transcript (mail) WHERE mail IS NOT NULL;

-- Entries are indexed in batches, which is far cheaper than one by one. Those up to `last_id` have been.
CREATE VIRTUAL TABLE transcript_words USING fts5 (
    sender, name, text, spaced, content = 'transcript', content_rowid = 'id', columnsize = 0,
    tokenize = 'unicode61 remove_diacritics 2'
);
CREATE TABLE transcript_words_mark (last_id BIGINT NOT NULL);
INSERT INTO transcript_words_mark VALUES (0);
CREATE TRIGGER entry_deleted AFTER DELETE ON transcript WHEN old.id <= (SELECT last_id FROM transcript_words_mark) BEGIN
    INSERT INTO transcript_words (transcript_words, rowid, sender, name, text, spaced)
    VALUES ('delete', old.id, old.sender, old.name, old.text, old.spaced);
END;
CREATE TRIGGER entry_changed AFTER UPDATE OF text ON transcript WHEN old.id <= (SELECT last_id FROM transcript_words_mark) BEGIN
    INSERT INTO transcript_words (transcript_words, rowid, sender, name, text, spaced)
    VALUES ('delete', old.id, old.sender, old.name, old.text, old.spaced);
    INSERT INTO transcript_words (rowid, sender, name, text, spaced)
    VALUES (new.id, new.sender, new.name, new.text, new.spaced);
END;

-- Histories have no times and no senders, so their entries get the session's last use, and its chat.
INSERT INTO transcript (session, at, kind, sender, text, outcome)
SELECT key, used_at, IIF(role = 'user', 'message', 'reply'),
    IIF(role = 'user' AND key LIKE 'connection/%', SUBSTR(key, INSTR(key, ':') + 1), ''), text, IIF(role = 'user', 'answered', '')
FROM (
    SELECT id, session, IIF(json_valid(body), body ->> 'role', '') AS role, IIF(json_valid(body), body ->> 'content', '') AS text
    FROM messages WHERE turn NOT LIKE '%/compaction'
        AND turn NOT IN (SELECT 'inbox/' || id FROM mail WHERE mailbox = 'inbox' AND state <> 'done')
) JOIN sessions ON key = session
WHERE role IN ('user', 'assistant') AND text <> '' ORDER BY used_at, id;

INSERT INTO transcript (session, at, kind, sender, text, mail)
SELECT 'connection/' || connection || ':' || conversation, unixepoch() * 1000, 'message',
    COALESCE(IIF(json_valid(body), body ->> 'sender', NULL), conversation), '', id
FROM mail WHERE mailbox = 'inbox' AND state <> 'done' ORDER BY id;

-- The agent does not answer the messages whose ids are above `after_id`, and at most `last_id`. That has its highest
-- value until the conversation is resumed.
CREATE TABLE pauses (
    connection TEXT NOT NULL,
    conversation TEXT NOT NULL,
    after_id BIGINT NOT NULL,
    last_id BIGINT NOT NULL,
    PRIMARY KEY (connection, conversation)
);

-- What a plugin has yet to be told, as JSON. A row with no plugin stays, so that each node can clear its own folders.
CREATE TABLE erasures (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    at BIGINT NOT NULL,
    plugin TEXT NOT NULL,
    body TEXT NOT NULL
);

-- What a person who denies a call tells the model.
ALTER TABLE approvals ADD COLUMN reason TEXT NOT NULL DEFAULT '';

-- Every index costs each message a page of the disk, so these are as few and as small as their queries allow.
DROP INDEX sessions_by_use;
DROP INDEX messages_by_session;
DROP INDEX messages_current;
CREATE INDEX messages_by_session ON messages (session, agent, is_compacted, id);
DROP INDEX mail_recent;
CREATE INDEX mail_turns ON mail (connection, conversation, is_urgent, finished_at)
WHERE mailbox = 'inbox' AND finished_at IS NOT NULL AND error IS DISTINCT FROM 'dropped';
