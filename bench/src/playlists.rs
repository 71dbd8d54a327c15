//! Whole playlists added, replayed and deleted, under four views.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use futures::future::try_join_all;
use scylla::statement::{
    batch::{Batch, BatchType},
    prepared::PreparedStatement,
};
use scylla::value::CqlValue;
use viewkeep::MaterializedView;

use crate::{
    check,
    db::{Db, native_view},
    measure,
    report::{Results, shuffled},
};

const MOST_SONGS: i64 = 20;
const IN_FLIGHT: usize = 16;
const COLUMNS: [&str; 6] = ["user", "playlist", "song", "artist", "genre", "played"];

/// Each view's name and key, by position in `COLUMNS`.
const VIEWS: [(&str, &[usize]); 4] =
    [("by_song", &[2, 0, 1]), ("by_artist", &[3, 0, 1, 2]), ("by_genre", &[4, 0, 1, 2]), ("by_played", &[0, 5, 1, 2])];

#[derive(MaterializedView)]
#[table(kept_songs, key(user, playlist, song))]
#[view(by_song, key(song, user, playlist))]
#[view(by_artist, key(artist, user, playlist, song))]
#[view(by_genre, key(genre, user, playlist, song))]
#[view(by_played, key(user, played, playlist, song))]
struct Song {
    user: i64,
    playlist: i64,
    song: i64,
    artist: i64,
    genre: i64,
    played: i64,
}

type Cells = [i64; 6];

/// Each user has playlist 0 only, so that no two operations meet.
#[async_trait]
trait Library: Send + Sync {
    async fn add(&self, user: i64, songs: Vec<Cells>) -> Result<()>;
    async fn replay(&self, user: i64, played: i64) -> Result<()>;
    async fn remove(&self, user: i64) -> Result<()>;
}

#[async_trait]
impl Library for SongTable {
    async fn add(&self, _: i64, songs: Vec<Cells>) -> Result<()> {
        let put = |[user, playlist, song, artist, genre, played]: Cells| {
            self.put(&Song { user, playlist, song, artist, genre, played })
        };
        Ok(try_join_all(songs.into_iter().map(put)).await.map(drop)?)
    }

    async fn replay(&self, user: i64, played: i64) -> Result<()> {
        Ok(self.partition(user).playlist(0).update(move |song| song.played = played).await.map(drop)?)
    }

    async fn remove(&self, user: i64) -> Result<()> {
        Ok(self.partition(user).playlist(0).delete().await.map(drop)?)
    }
}

/// Reads a playlist once, then sends batches as large as the server's warning allows.
struct ByCql {
    db: Db,
    select: PreparedStatement,
    delete_all: PreparedStatement,
    /// The base and then any views kept by hand: an insert, a delete and the key.
    tables: Vec<(PreparedStatement, PreparedStatement, &'static [usize])>,
}

impl ByCql {
    async fn open(db: &Db, base: &str, is_native: bool) -> Result<Self> {
        let names = |key: &[usize], each: &str, between: &str| {
            key.iter().map(|at| format!("{}{each}", COLUMNS[*at])).collect::<Vec<_>>().join(between)
        };
        let (columns, typed) = (COLUMNS.join(", "), names(&[0, 1, 2, 3, 4, 5], " bigint", ", "));
        let views = VIEWS.map(|(view, key)| (format!("{base}_{view}"), key));
        let mut tables = Vec::new();
        for (table, key) in [(base.to_owned(), &[0, 1, 2][..])].into_iter().chain(views) {
            let primary_key = format!("PRIMARY KEY ({})", names(key, "", ", "));
            if is_native && !tables.is_empty() {
                db.run(native_view(&table, base, &names(key, "", ", "))).await?;
                continue;
            }
            db.run(format!("CREATE TABLE {table} ({typed}, {primary_key})")).await?;
            let insert = db.prepare(format!("INSERT INTO {table} ({columns}) VALUES (?, ?, ?, ?, ?, ?)")).await?;
            tables.push((
                insert,
                db.prepare(format!("DELETE FROM {table} WHERE {}", names(key, " = ?", " AND "))).await?,
                key,
            ));
        }
        let playlist = format!("FROM {base} WHERE user = ? AND playlist = 0");
        let select = db.prepare(format!("SELECT {columns} {playlist}")).await?;
        Ok(Self { db: db.clone(), select, delete_all: db.prepare(format!("DELETE {playlist}")).await?, tables })
    }

    async fn read(&self, user: i64) -> Result<Vec<Cells>> {
        let rows = self.db.select(&self.select, &[CqlValue::BigInt(user)]).await?;
        Ok(rows.iter().map(|row| std::array::from_fn(|at| row[at].as_bigint().unwrap_or(0))).collect())
    }

    async fn write(&self, changes: Vec<(Option<Cells>, Option<Cells>)>) -> Result<()> {
        let (kind, per_batch) = match (self.tables.len(), changes.first()) {
            (1, _) => (BatchType::Unlogged, MOST_SONGS as usize),
            (_, Some((_, None))) => (BatchType::Logged, 10),
            _ => (BatchType::Logged, 7),
        };
        let send = async |changes: &[(Option<Cells>, Option<Cells>)]| {
            let (mut batch, mut values) = (Batch::new(kind), Vec::new());
            for (old, new) in changes {
                for (insert, delete, key) in &self.tables {
                    let key_of = |row: &Cells| key.iter().map(|at| row[*at]).collect::<Vec<_>>();
                    if let Some(gone) =
                        old.as_ref().map(key_of).filter(|old| new.as_ref().map(key_of).as_ref() != Some(old))
                    {
                        batch.append_statement(delete.clone());
                        values.push(gone);
                    }
                    if let Some(new) = new {
                        batch.append_statement(insert.clone());
                        values.push(new.to_vec());
                    }
                }
            }
            self.db.session.batch(&batch, values).await
        };
        let batches: Vec<_> = changes.chunks(per_batch).map(send).collect();
        Ok(try_join_all(batches).await.map(drop)?)
    }

    fn is_native(&self) -> bool {
        self.tables.len() == 1
    }
}

#[async_trait]
impl Library for ByCql {
    async fn add(&self, user: i64, songs: Vec<Cells>) -> Result<()> {
        let old = if self.is_native() { Vec::new() } else { self.read(user).await? };
        self.write(songs.into_iter().map(|new| (old.iter().find(|old| old[2] == new[2]).copied(), Some(new))).collect())
            .await
    }

    async fn replay(&self, user: i64, played: i64) -> Result<()> {
        let replayed = |old: Cells| (Some(old), Some([old[0], old[1], old[2], old[3], old[4], played]));
        self.write(self.read(user).await?.into_iter().map(replayed).collect()).await
    }

    async fn remove(&self, user: i64) -> Result<()> {
        if self.is_native() {
            return Ok(self.db.session.execute_unpaged(&self.delete_all, (user,)).await.map(drop)?);
        }
        self.write(self.read(user).await?.into_iter().map(|old| (Some(old), None)).collect()).await
    }
}

fn playlist(user: i64, songs: i64) -> Vec<Cells> {
    let song = |at| [user, 0, fastrand::i64(0..5000) * songs + at, fastrand::i64(0..2000), fastrand::i64(0..30), 0];
    (0..songs).map(song).collect()
}

pub async fn run(db: &Db, rounds: usize, playlists: i64) -> Result<()> {
    let keyspace = db.viewkeep();
    keyspace.sync::<Song>().await?;
    let libraries: [(&str, Arc<dyn Library>); 3] = [
        ("kept_songs", Arc::new(keyspace.table::<Song>().await?)),
        ("hand_songs", Arc::new(ByCql::open(db, "hand_songs", false).await?)),
        ("native_songs", Arc::new(ByCql::open(db, "native_songs", true).await?)),
    ];
    for songs in [10, MOST_SONGS] {
        compare(db, &libraries, rounds, playlists, songs).await?;
    }
    Ok(())
}

async fn compare(
    db: &Db,
    libraries: &[(&str, Arc<dyn Library>)],
    rounds: usize,
    playlists: i64,
    songs: i64,
) -> Result<()> {
    let names = ["viewkeep", "hand-written", "native"];
    let mut results =
        ["add", "replay", "delete"].map(|work| Results::new(format!("playlists of {songs}: {work}"), names));
    // The first round is the warm-up, as no other part has rows that share a partition.
    for round in 0..=rounds as i64 {
        for (work, results) in results.iter_mut().enumerate() {
            for at in shuffled(libraries.len()) {
                let (base, library) = libraries[at].clone();
                let operation = move |user| {
                    let library = library.clone();
                    async move {
                        match work {
                            0 => library.add(user, playlist(user, songs)).await,
                            1 => library.replay(user, 1).await,
                            _ => library.remove(user).await,
                        }
                    }
                };
                let first_user = (songs << 40) + round * playlists;
                let sample = measure::each(first_user..first_user + playlists, IN_FLIGHT, operation).await?;
                if round > 0 {
                    results.add(at, sample);
                }
                if work == 1 && round == rounds as i64 {
                    let views = VIEWS.map(|(view, key)| (format!("{base}_{view}"), COLUMNS[key[0]].to_owned()));
                    results.checked(
                        at,
                        check::wrong_rows(db, &COLUMNS.join(", "), &(base.into(), "user".into()), &views).await?,
                    )?;
                }
            }
        }
    }
    results.iter().for_each(Results::print);
    Ok(())
}
