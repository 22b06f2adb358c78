//! The few nodes of a set whose log-odds may be among the best, found without scoring the rest.
//!
//! The nodes that a query's words or links favour come first, and set a floor. The others fall in a few
//! classes, within each of which only the cosine differs. So each class is a plain search for high
//! cosines, and is not read at all if no cosine could lift it to the floor. The many nodes that have only a
//! common word of the query's are left to that search, which then keeps a margin for what they gain.

use std::sync::Arc;

use arrow::array::UInt64Array;
use datafusion::error::Result;
use itertools::Itertools;
use mmkg_kernels::{Bounds, Candidates, Direction, Floor, Measure};

use super::scale::{FIXED_CLASSES, Favoured, Line, NONE};
use super::{Criteria, Scale};
use crate::expressions::{CodedElements, Property};
use crate::storage::{ElementSet, Resident, Weigh, table_of};
use crate::value::Value;

/// With room for rounding.
const HIGHEST_COSINE: f32 = 1.001;
/// Log-odds that differ by less may have the same likelihood.
const HAIR: f64 = 1e-9;
/// More than a cosine loses in `f32`.
const COSINE_ROUNDING: f64 = 1e-6;
/// The favoured nodes that set the first floor, for each that is wanted.
const LEADERS_PER_PLACE: usize = 4;

/// Which nodes matter.
#[derive(Clone, Copy)]
pub(crate) enum Wanted {
    /// The best `count`, and if `with_ties` all that are as good as the last.
    Best { count: usize, with_ties: bool },
    /// Those that reach some log-odds.
    From(f64),
}

impl Wanted {
    fn count(self) -> usize {
        if let Self::Best { count, .. } = self { count } else { 0 }
    }

    /// How many of some equal nodes can matter.
    fn equals(self) -> usize {
        if let Self::Best { count, with_ties: false } = self { count } else { usize::MAX }
    }
}

/// The nodes of one table and one fixed class.
struct Stratum {
    class: usize,
    nodes: UInt64Array,
    holders: CodedElements,
}

struct Strata(Vec<Stratum>);

impl Weigh for Strata {
    fn bytes(&self) -> usize {
        self.0.iter().map(|it| (2 * size_of::<u64>() + size_of::<u32>()) * it.nodes.len()).sum()
    }
}

/// One kind of evidence, over a set of nodes.
pub(crate) struct Shortlister {
    scale: Arc<Scale>,
    vectors: Property,
    set: ElementSet,
    strata: Resident<Strata>,
}

/// A search for one query.
struct Round<'a> {
    criteria: &'a Criteria,
    /// `None` if no node has a cosine.
    query: Option<Direction>,
    wanted: Wanted,
    /// No node below it matters.
    floor: f64,
    nodes: Vec<u64>,
}

impl Round<'_> {
    fn matters(&self, log_odds: f64) -> bool {
        log_odds >= self.floor - HAIR
    }
}

impl Shortlister {
    pub fn new(scale: Arc<Scale>, vectors: Property, set: ElementSet) -> Self {
        Self { scale, vectors, set, strata: Resident::default() }
    }

    /// The nodes that may matter, in no order and some twice, and log-odds that all the wanted ones reach.
    /// `None` if the query gives nothing to go by.
    pub fn shortlist(&self, query: &Value, wanted: Wanted) -> Result<Option<(Vec<u64>, f64)>> {
        let Some(criteria) = self.scale.reader.read(query)? else { return Ok(None) };
        let query = match criteria.vector.as_deref().map(Direction::of) {
            Some(None) => return Ok(None),
            direction => direction.flatten(),
        };
        let floor = if let Wanted::From(floor) = wanted { floor } else { NONE };
        let mut round = Round { criteria: &criteria, query, wanted, floor, nodes: vec![] };
        let Favoured { strongly, slightly } = self.scale.favoured(&criteria)?;
        self.add_favoured(strongly, &mut round)?;
        self.add_others(!slightly.is_empty(), &mut round)?;
        if (0..FIXED_CLASSES).any(|class| round.matters(Line::slight(&criteria, class).least)) {
            self.add_favoured(slightly, &mut round)?;
        }
        Ok(Some((round.nodes, round.floor)))
    }

    fn add_favoured(&self, mut nodes: Vec<u64>, round: &mut Round) -> Result<()> {
        let in_set = self.set.tester()?;
        nodes.retain(|&node| in_set(node));
        let nodes = UInt64Array::from(nodes);
        let lines = self.scale.lines_for(round.criteria, &nodes)?;
        let mut places = (0..nodes.len()).collect_vec();
        let leaders = round.wanted.count().saturating_mul(LEADERS_PER_PLACE).min(places.len());
        if leaders < places.len() {
            places.select_nth_unstable_by(leaders, |&a, &b| lines[b].offset.total_cmp(&lines[a].offset));
        }
        let (mut best, mut ceilings) = (Floor::of_top(round.wanted.count()), vec![]);
        for tranche in [&places[..leaders], &places[leaders..]] {
            let may_matter = |at: &usize| round.matters(lines[*at].at(HIGHEST_COSINE));
            let open = tranche.iter().copied().filter(may_matter).sorted_unstable().collect_vec();
            let cosines = self.cosines(open.iter().map(|&at| nodes.value(at)).collect(), round)?;
            for (at, cosine) in open.into_iter().zip(cosines) {
                best.count(lines[at].at(cosine.low));
                ceilings.push((nodes.value(at), lines[at].at(cosine.high)));
            }
            round.floor = round.floor.max(best.value());
        }
        ceilings.retain(|&(_, ceiling)| round.matters(ceiling));
        round.nodes.extend(ceilings.into_iter().map(|(node, _)| node));
        Ok(())
    }

    /// The favoured are among these too, on lines that can only be too low.
    fn add_others(&self, has_slight: bool, round: &mut Round) -> Result<()> {
        let lines: [_; FIXED_CLASSES] = std::array::from_fn(|class| Line::wordless(round.criteria, class));
        let gain = if has_slight { Line::SLIGHT_GAIN } else { 0.0 };
        if !lines.iter().any(|line| round.matters(line.at(HIGHEST_COSINE) + gain)) {
            return Ok(());
        }
        let (strata, count) = (self.strata.get_or_load(|| self.stratify())?, round.wanted.count());
        let highest_first =
            |a: &&Stratum, b: &&Stratum| lines[b.class].offset.total_cmp(&lines[a.class].offset);
        for stratum in strata.0.iter().sorted_by(highest_first) {
            let line = &lines[stratum.class];
            if (1..=stratum.nodes.len()).contains(&count) {
                round.floor = round.floor.max(line.least);
            }
            self.add_by_cosine(stratum, line, gain, round)?;
        }
        for stratum in &strata.0 {
            if round.matters(lines[stratum.class].least) {
                round.nodes.extend(stratum.nodes.values().iter().take(round.wanted.equals()));
            }
        }
        Ok(())
    }

    /// Adds the nodes whose cosine would matter on a line that is higher by `gain`.
    fn add_by_cosine(&self, stratum: &Stratum, line: &Line, gain: f64, round: &mut Round) -> Result<()> {
        let needed =
            Line { offset: line.offset + gain, ..*line }.cosine_for(round.floor).max(-HIGHEST_COSINE);
        let Some(query) = round.query.as_ref().filter(|_| needed <= HIGHEST_COSINE) else { return Ok(()) };
        let margin = gain / line.slope;
        let mut start = Candidates::near_top(round.wanted.count(), margin + COSINE_ROUNDING);
        start.raise_floor(needed);
        let mut found = stratum.holders.search(&self.vectors, std::slice::from_ref(query), vec![start])?;
        if found[0].floor() > needed {
            round.floor = round.floor.max(line.at(found[0].floor() + margin as f32));
        }
        let places = stratum.holders.remaining(&mut found[0]).into_iter().flatten();
        round.nodes.extend(places.map(|at| stratum.nodes.value(at as usize)));
        Ok(())
    }

    fn cosines(&self, nodes: UInt64Array, round: &Round) -> Result<Vec<Bounds>> {
        let Some(query) = &round.query else { return Ok(vec![Bounds::NULL; nodes.len()]) };
        let (holders, queries) = (self.holders(&nodes)?, std::slice::from_ref(query));
        Ok(holders.bounds(&self.vectors, queries, &[Measure::Cosine])?.swap_remove(0))
    }

    /// The elements that have some nodes' vectors.
    fn holders(&self, nodes: &UInt64Array) -> Result<CodedElements> {
        let has_vector = |node: &u64| self.vectors.columns.iter().any(|it| it.0.number == table_of(*node));
        CodedElements::new(match &self.scale.texts {
            Some(texts) => texts.holders(nodes),
            None if nodes.values().iter().all(has_vector) => nodes.clone(),
            None => nodes.iter().map(|node| node.filter(has_vector)).collect(),
        })
    }

    fn stratify(&self) -> Result<Strata> {
        let mut strata = vec![];
        for rows in &self.set.parts {
            for (class, nodes) in self.scale.by_fixed_class(rows)? {
                strata.push(Stratum { class: class.into(), holders: self.holders(&nodes)?, nodes });
            }
        }
        Ok(Strata(strata))
    }
}
