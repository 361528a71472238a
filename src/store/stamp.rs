//! The stamp that every shard carries, and that every write must name.

use std::fmt;

use super::{Backend, Error, Op, Shard};

/// The version of all that is stored. A binary refuses any later one.
pub const FORMAT: u32 = 1;
pub const MAX_SHARDS: Shard = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    pub shards: Shard,
    /// Grows with each rebuild, so that nothing from before it is trusted after it.
    pub epoch: u64,
    pub mode: Mode,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Serving,
    /// Found to have lost writes.
    Lost,
    Rebuilding,
}

impl Mode {
    fn as_str(self) -> &'static str {
        match self {
            Self::Serving => "serving",
            Self::Lost => "lost",
            Self::Rebuilding => "rebuilding",
        }
    }
}

impl fmt::Display for Stamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{FORMAT} {} {} {}", self.shards, self.epoch, self.mode.as_str())
    }
}

impl Stamp {
    pub fn parse(text: &str) -> Result<Self, Error> {
        let mut words = text.split(' ');
        let format = words.next().and_then(|word| word.parse::<u32>().ok());
        if let Some(format) = format.filter(|&format| format > FORMAT) {
            return Err(Error::Misconfigured(format!(
                "the store has format {format}, and this eventwait reads formats up to {FORMAT}; \
                 run the newer eventwait that wrote it"
            )));
        }
        let mut rest = || {
            let shards = words.next()?.parse().ok().filter(|n| (1..=MAX_SHARDS).contains(n))?;
            let epoch = words.next()?.parse().ok()?;
            let name = words.next()?;
            let modes = [Mode::Serving, Mode::Lost, Mode::Rebuilding];
            Some(Self {
                shards,
                epoch,
                mode: modes.into_iter().find(|mode| mode.as_str() == name)?,
            })
        };
        format.and(rest()).ok_or(Error::Corrupt("a stamp"))
    }

    /// The stamps of the first `shards` shards.
    pub async fn read(
        backend: &mut dyn Backend,
        shards: Shard,
    ) -> Result<Vec<Option<Self>>, Error> {
        let ops: Vec<_> =
            (0..shards).map(|shard| (shard, Op::Survey { notes: vec![], queues: false })).collect();
        Self::run(backend, &ops).await
    }

    /// Stamps each shard that has the stamp `expected` for it, and returns what they then have.
    pub async fn write(
        self,
        backend: &mut dyn Backend,
        expected: &[Option<Self>],
    ) -> Result<Vec<Option<Self>>, Error> {
        let op = |expect: &Option<Self>| Op::Stamp {
            expect: expect.map(|stamp| stamp.to_string()),
            stamp: self.to_string(),
        };
        let ops: Vec<_> = (0..).zip(expected.iter().map(op)).collect();
        let stamps = Self::run(backend, &ops).await?;
        backend.make_durable().await?;
        Ok(stamps)
    }

    async fn run(
        backend: &mut dyn Backend,
        ops: &[(Shard, Op)],
    ) -> Result<Vec<Option<Self>>, Error> {
        let replies = backend.call("", ops).await?.into_iter();
        replies.map(|reply| reply.survey()?.stamp.as_deref().map(Self::parse).transpose()).collect()
    }
}

impl super::Store {
    /// Changes the mode, which stops every other connection at its next write.
    pub async fn set_mode(&mut self, mode: Mode) -> Result<(), Error> {
        let expected = vec![Some(self.stamp); self.stamp.shards.into()];
        self.stamp.mode = mode;
        self.token = self.stamp.to_string();
        self.stamp.write(&mut *self.backend, &expected).await.map(drop)
    }
}
