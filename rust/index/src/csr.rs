//! Adjacency in compressed sparse rows.

use std::ops::Range;

use ahash::AHashMap;
use arrow::buffer::Buffer;
use mmkg_kernels::{Buffers, Flat, Storable, fill_in_parallel};

use crate::Result;

/// An edge, as it is followed from its near end.
#[derive(Clone, Copy, Debug)]
pub struct Link {
    /// The row of the node that it is followed from.
    pub near: u32,
    /// The row of the node that it leads to.
    pub far: u32,
    /// Its own row.
    pub edge: u32,
}

/// Each node's neighbours in ascending order, and the edge that leads to each.
#[derive(Debug)]
pub struct Csr {
    /// The first node that has an edge. `offsets` counts from it.
    first_node: usize,
    offsets: Flat<u32>,
    neighbours: Flat<u32>,
    edges: Flat<u32>,
    has_loops: bool,
    patch: Option<Box<Patch>>,
}

/// Other lists for a few nodes. Their places follow those of the lists that they stand in for.
#[derive(Debug, Default)]
struct Patch {
    spans: AHashMap<usize, Range<usize>>,
    neighbours: Vec<u32>,
    edges: Vec<u32>,
}

impl Csr {
    /// Sorts the links, on every core.
    pub fn new(links: &[Link]) -> Result<Self> {
        let nodes = || links.iter().map(|link| link.near as usize);
        let first_node = nodes().min().unwrap_or(0);
        let mut offsets = vec![0u32; nodes().max().map_or(1, |last| last - first_node + 2)];
        nodes().for_each(|node| offsets[node - first_node] += 1);
        // Each offset is now its node's end, and filling from the back brings it to the start.
        (1..offsets.len()).for_each(|node| offsets[node] += offsets[node - 1]);
        let mut pairs = vec![0u64; links.len()];
        for link in links.iter().rev() {
            let offset = &mut offsets[link.near as usize - first_node];
            *offset -= 1;
            pairs[*offset as usize] = u64::from(link.far) << 32 | u64::from(link.edge);
        }

        let (mut unsorted, mut rest) = (vec![], pairs.as_mut_slice());
        for span in offsets.windows(2) {
            let list;
            (list, rest) = rest.split_at_mut((span[1] - span[0]) as usize);
            if !list.is_sorted() {
                unsorted.push(list);
            }
        }
        let width = 32 * links.len() / unsorted.len().max(1);
        fill_in_parallel(&mut unsorted, width, |_, lists| {
            lists.iter_mut().for_each(|list| list.sort_unstable());
            Ok(())
        })?;
        Ok(Self {
            first_node,
            offsets: offsets.into(),
            neighbours: pairs.iter().map(|pair| (pair >> 32) as u32).collect(),
            edges: pairs.iter().map(|&pair| pair as u32).collect(),
            has_loops: links.iter().any(|link| link.near == link.far),
            patch: None,
        })
    }

    /// Leaves out the deleted edges of some nodes, at the cost of those nodes' lists alone.
    pub fn without(self, nodes: impl IntoIterator<Item = u32>, is_deleted: impl Fn(u32) -> bool) -> Self {
        let mut patch = Patch::default();
        for node in nodes.into_iter().map(|node| node as usize) {
            patch.spans.entry(node).or_insert_with(|| {
                let (span, start) = (self.span(node), self.edges.count() + patch.edges.len());
                for (&neighbour, &edge) in self.neighbours(span.clone()).iter().zip(self.edges(span)) {
                    if !is_deleted(edge) {
                        patch.neighbours.push(neighbour);
                        patch.edges.push(edge);
                    }
                }
                start..self.edges.count() + patch.edges.len()
            });
        }
        Self { patch: Some(Box::new(patch)), ..self }
    }

    /// The patch, and the places in it, if a span lies there.
    #[inline]
    fn patched(&self, span: &Range<usize>) -> Option<(&Patch, Range<usize>)> {
        let patch = self.patch.as_deref()?;
        let start = span.start.checked_sub(self.edges.count())?;
        Some((patch, start..start + span.len()))
    }

    /// Where a node's links lie in [`Self::neighbours`] and [`Self::edges`].
    #[inline]
    pub fn span(&self, node: usize) -> Range<usize> {
        if let Some(span) = self.patch.as_ref().and_then(|patch| patch.spans.get(&node)) {
            return span.clone();
        }
        let at = node.wrapping_sub(self.first_node);
        if at < self.offsets.count() - 1 {
            let span = self.offsets.slice(at..at + 2);
            span[0] as usize..span[1] as usize
        } else {
            0..0
        }
    }

    /// Where the links from one node to another lie.
    #[inline]
    pub fn span_between(&self, node: usize, neighbour: u32) -> Range<usize> {
        let span = self.span(node);
        let list = self.neighbours(span.clone());
        let first = list.partition_point(|&own| own < neighbour);
        let count = list[first..].iter().take_while(|&&own| own == neighbour).count();
        span.start + first..span.start + first + count
    }

    /// The far ends of some links.
    #[inline]
    pub fn neighbours(&self, span: Range<usize>) -> &[u32] {
        match self.patched(&span) {
            Some((patch, span)) => &patch.neighbours[span],
            None => self.neighbours.slice(span),
        }
    }

    /// The edges of some links.
    #[inline]
    pub fn edges(&self, span: Range<usize>) -> &[u32] {
        match self.patched(&span) {
            Some((patch, span)) => &patch.edges[span],
            None => self.edges.slice(span),
        }
    }

    /// Whether any link has the same row at both ends.
    pub fn has_loops(&self) -> bool {
        self.has_loops
    }

    /// The memory that it holds.
    pub fn bytes(&self) -> usize {
        size_of::<u32>() * (self.offsets.count() + 2 * self.edges.count())
    }
}

impl Storable for Csr {
    fn buffers(&self) -> Vec<Buffer> {
        let numbers = Buffer::from_vec(vec![self.first_node as u64, self.has_loops.into()]);
        vec![numbers, self.offsets.buffer(), self.neighbours.buffer(), self.edges.buffer()]
    }

    fn from_buffers(buffers: &mut Buffers) -> Option<Self> {
        let [first_node, has_loops] = buffers.numbers()?;
        Some(Self {
            first_node: first_node as usize,
            has_loops: has_loops != 0,
            offsets: buffers.lazy()?,
            neighbours: buffers.lazy()?,
            edges: buffers.lazy()?,
            patch: None,
        })
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn a_node_has_its_links_sorted_by_neighbour() {
        let mut random = StdRng::seed_from_u64(3);
        let mut link = |edge| Link { near: random.random_range(5..40), far: random.random_range(0..9), edge };
        let links: Vec<_> = (0..300).map(&mut link).collect();
        let csr = Csr::new(&links).unwrap();
        for node in 0..50 {
            let own = links.iter().filter(|link| link.near == node);
            let mut due: Vec<_> = own.map(|link| (link.far, link.edge)).collect();
            due.sort_unstable();
            let pairs = |span: Range<usize>| {
                csr.neighbours(span.clone()).iter().copied().zip(csr.edges(span).to_vec())
            };
            assert!(pairs(csr.span(node as usize)).eq(due.iter().copied()));
            assert!(pairs(csr.span_between(node as usize, 4)).eq(due.into_iter().filter(|it| it.0 == 4)));
        }
    }
}
