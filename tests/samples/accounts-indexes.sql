CREATE TABLE users (
  id TEXT PRIMARY KEY,
  email TEXT NOT NULL,
  email_normalized TEXT NOT NULL UNIQUE,
  password_hash TEXT NOT NULL,
  email_verified INTEGER CHECK (email_verified IN (0, 1)),
  created_at DATETIME NOT NULL,
  extra TEXT NOT NULL DEFAULT '{}',
  plan TEXT NOT NULL DEFAULT 'free'
);
CREATE TABLE watchlists (
  user_id TEXT PRIMARY KEY REFERENCES users (id) ON DELETE CASCADE,
  updated_at TEXT
);
CREATE TABLE watched (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  owner TEXT NOT NULL REFERENCES watchlists (user_id) ON DELETE CASCADE,
  rank INTEGER NOT NULL,
  ticker TEXT NOT NULL,
  UNIQUE (owner, ticker)
);
CREATE TABLE alerts (
  id TEXT PRIMARY KEY,
  user_id TEXT NOT NULL REFERENCES users ON DELETE CASCADE,
  symbol TEXT NOT NULL CHECK (symbol = upper(symbol)),
  days_before INTEGER,
  status TEXT NOT NULL CHECK (status IN ('active', 'sent')),
  extra TEXT
);
