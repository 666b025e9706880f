-- Format 1. A later format migrates this one; tests/fixtures/history-v1.db must always open.
CREATE TABLE IF NOT EXISTS runs (
    seq INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    created TEXT NOT NULL,
    cwd TEXT NOT NULL,
    question TEXT NOT NULL,
    answer TEXT NOT NULL,
    run TEXT NOT NULL -- the Run, as `--json` prints it
);
CREATE INDEX IF NOT EXISTS runs_by_cwd ON runs (cwd, seq);

-- Apart from `runs`, because it is large and is written only once.
CREATE TABLE IF NOT EXISTS inputs (
    id TEXT PRIMARY KEY REFERENCES runs (id) ON DELETE CASCADE,
    inputs TEXT NOT NULL
);

CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5 (question, answer, content = runs, content_rowid = seq);
CREATE TRIGGER IF NOT EXISTS words_add AFTER INSERT ON runs BEGIN
    INSERT INTO words (rowid, question, answer) VALUES (new.seq, new.question, new.answer);
END;
CREATE TRIGGER IF NOT EXISTS words_change AFTER UPDATE ON runs WHEN old.answer != new.answer BEGIN
    INSERT INTO words (words, rowid, question, answer) VALUES ('delete', old.seq, old.question, old.answer);
    INSERT INTO words (rowid, question, answer) VALUES (new.seq, new.question, new.answer);
END;
CREATE TRIGGER IF NOT EXISTS words_remove AFTER DELETE ON runs BEGIN
    INSERT INTO words (words, rowid, question, answer) VALUES ('delete', old.seq, old.question, old.answer);
END;

PRAGMA user_version = 1;
