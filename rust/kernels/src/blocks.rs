//! Bytes from a file, each block of which is compared with its checksum when it is first read.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arrow::buffer::{Buffer, ScalarBuffer};
use rapidhash::v3::rapidhash_v3;

/// The bytes that one checksum covers.
pub const BLOCK_BYTES: usize = 4096;

/// Mapped bytes with their checksums.
#[derive(Debug)]
pub struct Blocks {
    data: Buffer,
    checksums: ScalarBuffer<u64>,
    seed: u64,
    is_verified: Vec<AtomicBool>,
    is_damaged: AtomicBool,
}

impl Blocks {
    /// The checksum of a block. It also tells a block that belongs to another place or file.
    pub fn checksum(seed: u64, number: usize, block: &[u8]) -> u64 {
        rapidhash_v3(block) ^ seed.wrapping_add(number as u64)
    }

    /// `None` unless there is one checksum for each block.
    pub fn new(data: Buffer, checksums: ScalarBuffer<u64>, seed: u64) -> Option<Self> {
        (data.len().div_ceil(BLOCK_BYTES) == checksums.len()).then(|| Self {
            is_verified: checksums.iter().map(|_| AtomicBool::new(false)).collect(),
            is_damaged: AtomicBool::new(false),
            data,
            checksums,
            seed,
        })
    }

    /// All of the bytes, verified or not.
    pub fn data(&self) -> &Buffer {
        &self.data
    }

    /// Whether a block has been found to differ from its checksum.
    #[inline]
    pub fn is_damaged(&self) -> bool {
        self.is_damaged.load(Relaxed)
    }

    /// Whether some values, which lie in [`Self::data`], are as they were written.
    #[inline]
    pub fn verify<T>(&self, values: &[T]) -> bool {
        let start = values.as_ptr().addr() - self.data.as_ptr().addr();
        (start / BLOCK_BYTES..(start + size_of_val(values)).div_ceil(BLOCK_BYTES))
            .all(|number| self.is_verified[number].load(Relaxed) || self.verify_block(number))
    }

    #[cold]
    fn verify_block(&self, number: usize) -> bool {
        let block = &self.data[number * BLOCK_BYTES..self.data.len().min((number + 1) * BLOCK_BYTES)];
        let is_sound = Self::checksum(self.seed, number, block) == self.checksums[number];
        if is_sound { &self.is_verified[number] } else { &self.is_damaged }.store(true, Relaxed);
        is_sound
    }
}
