//! The token that every shard carries, and that every write must name.

use std::fmt;

use super::{Backend, Edit, Key, Op, Reply, Shard, StoreError};

/// The version of all that is stored. A binary refuses any later one.
pub const FORMAT: u32 = 3;
pub const MAX_SHARDS: Shard = 256;
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StoreToken {
    pub format: u32,
    pub shards: Shard,
    /// Grows with each rebuild, so that nothing from before it is trusted after it.
    pub epoch: u64,
    pub mode: Mode,
    /// Tells apart two rebuilds that chose one epoch. Otherwise the slower could give the other's token
    /// to a shard that has been emptied since, and so hide that loss. It is 0 in the other modes.
    pub nonce: u32,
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

impl fmt::Display for StoreToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {} {}", self.format, self.shards, self.epoch, self.mode.as_str())?;
        if self.nonce == 0 { Ok(()) } else { write!(f, " {}", self.nonce) }
    }
}

impl StoreToken {
    pub const fn new(shards: Shard, epoch: u64, mode: Mode) -> Self {
        Self { format: FORMAT, shards, epoch, mode, nonce: 0 }
    }

    pub fn parse(text: &str) -> Result<Self, StoreError> {
        let mut words = text.split(' ');
        let format = words.next().and_then(|word| word.parse::<u32>().ok());
        if let Some(format) = format.filter(|&format| format > FORMAT) {
            return Err(StoreError::Misconfigured(format!(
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
                format: format?,
                shards,
                epoch,
                mode: modes.into_iter().find(|mode| mode.as_str() == name)?,
                nonce: words.next().map_or(Ok(0), str::parse).ok()?,
            })
        };
        rest().ok_or(StoreError::Corrupt("a token"))
    }

    /// Writes this token to each shard that has the one `expected` for it, and returns what they then have.
    pub async fn write(
        self,
        backend: &mut dyn Backend,
        expected: &[Option<Self>],
    ) -> Result<Vec<Option<Self>>, StoreError> {
        let op = |expect: &Option<Self>| Op::SetToken {
            expect: expect.map(|token| token.to_string()),
            token: self.to_string(),
        };
        let ops: Vec<_> = (0..).zip(expected.iter().map(op)).collect();
        let tokens = Self::run(backend, &ops).await?;
        backend.make_durable().await?;
        Ok(tokens)
    }

    /// The tokens of the first `shards` shards.
    pub async fn read(
        backend: &mut dyn Backend,
        shards: Shard,
    ) -> Result<Vec<Option<Self>>, StoreError> {
        let ops = Vec::from_iter((0..shards).map(|shard| (shard, Op::Status { queues: false })));
        Self::run(backend, &ops).await
    }

    /// Deletes all that a shard holds, and its token, if that is this one.
    pub async fn clear(self, backend: &mut dyn Backend, shard: Shard) -> Result<(), StoreError> {
        let op = Op::Write { guard: None, edits: Key::all().map(Edit::Unlink).collect() };
        match backend.call(&self.to_string(), &[(shard, op)]).await {
            Ok(_) | Err(StoreError::TokenChanged) => Ok(()),
            Err(error) => Err(error),
        }
    }

    async fn run(
        backend: &mut dyn Backend,
        ops: &[(Shard, Op)],
    ) -> Result<Vec<Option<Self>>, StoreError> {
        let parse = |reply: Reply| reply.status()?.token().as_deref().map(Self::parse).transpose();
        backend.call("", ops).await?.into_iter().map(parse).collect()
    }
}
