//! Keys of text in the form that a file holds: a hash table that is the same in every process.

use ahash::RandomState;
use arrow::buffer::Buffer;
use arrow::error::ArrowError;
use mmkg_kernels::{Buffers, Flat, Storable};
use rapidhash::v3::{RapidSecrets, rapidhash_v3_seeded};

use crate::{Key, KeyIndex, Result};

const EMPTY: u64 = 0;

/// The key of each group of a [`KeyIndex`], and the group of each key and of each row.
#[derive(Debug)]
pub(crate) struct TextKeys {
    seed: u64,
    secrets: RapidSecrets,
    /// Probed in order. Each has the low half of a key's hash, and below that its group.
    slots: Flat<u64>,
    offsets: Flat<u64>,
    texts: Flat<u8>,
    group_of: Flat<u32>,
}

/// The slots that a hash may lie in, in the order that they are tried. One of them is empty.
fn probes(hash: u64, slots: usize) -> impl Iterator<Item = usize> {
    let first = ((u128::from(hash) * slots as u128) >> 64) as usize;
    (first..slots).chain(0..first)
}

impl TextKeys {
    pub fn new(index: &KeyIndex) -> Result<Self> {
        let seed = RandomState::new().hash_one(());
        let (secrets, groups) = (RapidSecrets::seed(seed), index.groups());
        let (mut slots, mut offsets, mut texts) = (vec![EMPTY; 3 * groups.count() / 2], vec![0, 0], vec![]);
        for group in KeyIndex::NULLS + 1..groups.count() as u32 {
            let Some(Key::Text(text)) = index.keys().get(groups.rows(group)[0] as usize) else {
                return Err(ArrowError::InvalidArgumentError("only keys of text can be stored".into()));
            };
            let hash = rapidhash_v3_seeded(text.as_bytes(), &secrets);
            if let Some(free) = probes(hash, slots.len()).find(|&at| slots[at] == EMPTY) {
                slots[free] = hash << 32 | u64::from(group);
            }
            texts.extend_from_slice(text.as_bytes());
            offsets.push(texts.len() as u64);
        }
        let group_of = groups.of_each_row().into();
        Ok(Self {
            seed,
            secrets,
            slots: slots.into(),
            offsets: offsets.into(),
            texts: texts.into(),
            group_of,
        })
    }

    pub fn count(&self) -> usize {
        self.group_of.count()
    }

    #[inline]
    pub fn group_of(&self, row: usize) -> u32 {
        self.group_of.at(row)
    }

    pub fn get(&self, row: usize) -> Option<Key<'_>> {
        let group = Some(self.group_of(row)).filter(|&group| group != KeyIndex::NULLS)?;
        str::from_utf8(self.text(group)).ok().map(Key::Text)
    }

    pub fn group(&self, key: Key) -> Option<u32> {
        let Key::Text(text) = key else { return None };
        let hash = rapidhash_v3_seeded(text.as_bytes(), &self.secrets);
        let mut taken =
            probes(hash, self.slots.count()).map(|at| self.slots.at(at)).take_while(|&it| it != EMPTY);
        let holds =
            |slot: &u64| (slot >> 32) as u32 == hash as u32 && self.text(*slot as u32) == text.as_bytes();
        taken.find(holds).map(|slot| slot as u32)
    }

    #[inline]
    fn text(&self, group: u32) -> &[u8] {
        let span = self.offsets.slice(group as usize..group as usize + 2);
        self.texts.slice(span[0] as usize..span[1] as usize)
    }
}

impl Storable for TextKeys {
    fn buffers(&self) -> Vec<Buffer> {
        let seed = Buffer::from_vec(vec![self.seed]);
        vec![seed, self.slots.buffer(), self.offsets.buffer(), self.texts.buffer(), self.group_of.buffer()]
    }

    fn from_buffers(buffers: &mut Buffers) -> Option<Self> {
        let [seed] = buffers.numbers()?;
        Some(Self {
            seed,
            secrets: RapidSecrets::seed(seed),
            slots: buffers.lazy()?,
            offsets: buffers.lazy()?,
            texts: buffers.lazy()?,
            group_of: buffers.lazy()?,
        })
    }
}
