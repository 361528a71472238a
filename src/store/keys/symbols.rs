//! Reading and growing the [symbols](crate::store::encoding::Symbols) of each shard's held events.

use crate::store::encoding::{MOST_SYMBOLS, Name, Symbols, UNKNOWN_SYMBOL};
use crate::store::{Document, Shard, Store, StoreError};

impl Store {
    /// Decodes something that was read from `shard`, which may use symbols that are new.
    pub(in crate::store) async fn decode_with_symbols<T>(
        &mut self,
        shard: Shard,
        mut decode: impl FnMut(&Symbols) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        match decode(&self.symbols.of(shard)) {
            Err(error) if error == UNKNOWN_SYMBOL => {}
            decoded => return decoded,
        }
        let (_, names) = Box::pin(self.read_document(Document::Symbols(shard))).await?;
        self.symbols.set(shard, names.unwrap_or_default());
        let decoded = decode(&self.symbols.of(shard));
        self.unless_emptied(shard, decoded).await
    }

    /// Reads need no token. So what seems corrupt may be a shard that was emptied between two of them.
    pub async fn unless_emptied<T>(
        &mut self,
        shard: Shard,
        read: Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        if let Err(StoreError::Corrupt(_)) = read {
            Box::pin(self.shard_statuses([shard], false)).await?;
        }
        read
    }

    /// Gives symbols to the names that were written in full. One that loses a race is wanted again.
    pub(in crate::store) async fn add_symbols(&mut self) -> Result<(), StoreError> {
        let wanted = self.symbols.take_wanted();
        if wanted.is_empty() {
            return Ok(());
        }
        let documents: Vec<_> = wanted.iter().map(|(shard, _)| Document::Symbols(*shard)).collect();
        let stored = self.read_documents::<Vec<Name>>(&documents).await?;
        for ((shard, mut new), (version, names)) in wanted.into_iter().zip(stored) {
            let names = names.unwrap_or_default();
            new.retain(|name| !names.contains(name));
            new.truncate(MOST_SYMBOLS.saturating_sub(names.len()));
            let grown = [&names[..], &new].concat();
            let has_grown = !new.is_empty()
                && self.write_document(Document::Symbols(shard), version, &grown).await?;
            self.symbols.set(shard, if has_grown { grown } else { names });
        }
        Ok(())
    }
}
