//! The token that every shard carries, and that every write must name.

use std::fmt;

use super::{Backend, Op, Shard, StoreError};

/// The version of all that is stored. A binary refuses any later one.
pub const FORMAT: u32 = 2;
pub const MAX_SHARDS: Shard = 256;
/// Follows the token of a shard that is being upgraded, and comes before the lease.
pub(super) const LEASED: &str = " upgrading until ";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StoreToken {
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
        write!(f, "{FORMAT} {} {} {}", self.shards, self.epoch, self.mode.as_str())?;
        if self.nonce == 0 { Ok(()) } else { write!(f, " {}", self.nonce) }
    }
}

impl StoreToken {
    pub const fn new(shards: Shard, epoch: u64, mode: Mode) -> Self {
        Self { shards, epoch, mode, nonce: 0 }
    }

    pub fn parse(text: &str) -> Result<Self, StoreError> {
        let mut words = text.split_once(LEASED).map_or(text, |(token, _)| token).split(' ');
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
                shards,
                epoch,
                mode: modes.into_iter().find(|mode| mode.as_str() == name)?,
                nonce: words.next().map_or(Ok(0), str::parse).ok()?,
            })
        };
        format.and(rest()).ok_or(StoreError::Corrupt("a token"))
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
        let tokens = Self::parse_all(&Self::run(backend, &ops).await?)?;
        backend.make_durable().await?;
        Ok(tokens)
    }

    /// Deletes each of these shards that has the token given.
    pub async fn clear(
        backend: &mut dyn Backend,
        shards: &[(Shard, Self)],
    ) -> Result<(), StoreError> {
        let op = |(shard, token): &(Shard, Self)| (*shard, Op::Clear { expect: token.to_string() });
        backend.call("", &shards.iter().map(op).collect::<Vec<_>>()).await.map(drop)
    }

    pub(super) async fn run(
        backend: &mut dyn Backend,
        ops: &[(Shard, Op)],
    ) -> Result<Vec<Option<String>>, StoreError> {
        backend.call("", ops).await?.into_iter().map(|reply| Ok(reply.status()?.token)).collect()
    }

    pub(super) fn parse_all(texts: &[Option<String>]) -> Result<Vec<Option<Self>>, StoreError> {
        texts.iter().map(|text| text.as_deref().map(Self::parse).transpose()).collect()
    }
}
