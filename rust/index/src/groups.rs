//! Rows, listed by the group that each is in.

use arrow::buffer::Buffer;
use mmkg_kernels::{Buffers, Flat, Storable};

/// The rows of each group, in ascending order.
#[derive(Debug)]
pub struct Groups {
    offsets: Flat<u32>,
    rows: Flat<u32>,
}

impl Groups {
    /// From the group of each row, which is below `count`.
    pub fn new(group_of: &[u32], count: usize) -> Self {
        let mut offsets = vec![0; count + 1];
        group_of.iter().for_each(|&group| offsets[group as usize] += 1);
        // Each offset is now its group's end, and filling from the back brings it to the start.
        (1..=count).for_each(|group| offsets[group] += offsets[group - 1]);
        let mut rows = vec![0; group_of.len()];
        for (row, &group) in group_of.iter().enumerate().rev() {
            offsets[group as usize] -= 1;
            rows[offsets[group as usize] as usize] = row as u32;
        }
        Self { offsets: offsets.into(), rows: rows.into() }
    }

    /// The number of groups.
    pub fn count(&self) -> usize {
        self.offsets.count() - 1
    }

    /// The rows of a group.
    #[inline]
    pub fn rows(&self, group: u32) -> &[u32] {
        let span = self.offsets.slice(group as usize..group as usize + 2);
        self.rows.slice(span[0] as usize..span[1] as usize)
    }

    /// The group of each row.
    pub fn of_each_row(&self) -> Vec<u32> {
        let mut group_of = vec![0; self.rows.count()];
        for group in 0..self.count() as u32 {
            self.rows(group).iter().for_each(|&row| group_of[row as usize] = group);
        }
        group_of
    }

    /// The memory that it holds.
    pub fn bytes(&self) -> usize {
        size_of::<u32>() * (self.offsets.count() + self.rows.count())
    }
}

impl Storable for Groups {
    fn buffers(&self) -> Vec<Buffer> {
        vec![self.offsets.buffer(), self.rows.buffer()]
    }

    fn from_buffers(buffers: &mut Buffers) -> Option<Self> {
        Some(Self { offsets: buffers.lazy()?, rows: buffers.lazy()? })
    }
}
