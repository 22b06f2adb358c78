//! Finding a node by its nearness in time to one that is bound, and how many such nodes there are.

use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, Expr};
use itertools::Itertools;

use super::conditions::{Operand, Relation};
use super::problem::Problem;
use crate::expressions::{Timed, Timing};
use crate::operators::{Estimate, TimeBound, TimeLookup};

/// One search may read a whole asset, so only a few are tried.
const SAMPLED_SEARCHES: usize = 16;
/// The nodes that a search is assumed to try, if its times are bounded on both sides and if not.
const TRIED_NODES: [f64; 2] = [20.0, 1000.0];

/// What one search in the time index comes to.
#[derive(Clone, Copy)]
pub(super) struct Nearness {
    tried: f64,
    pub found: f64,
}

/// A search for a node in the time index.
pub(super) struct TimeSearch {
    pub node: usize,
    /// The condition that it shares an asset with a bound node.
    pub condition: usize,
    pub lookup: TimeLookup,
    pub arguments: Vec<Operand>,
}

impl Problem<'_> {
    /// The searches for `node` that the implied conditions allow, given which conditions and
    /// operands can be used.
    pub fn time_searches(&self, node: usize, is_known: impl Fn(usize, &Operand) -> bool) -> Vec<TimeSearch> {
        let (mut assets, mut bounds) = (vec![], vec![]);
        for (at, condition) in self.conditions.iter().enumerate() {
            let Some((relation, sides)) = &condition.relation else { continue };
            for (side, (own, other)) in sides.iter().zip(sides.iter().rev()).enumerate() {
                let Some((timed, [Expr::Column(_)])) = mmkg_fusion::as_call::<Timed>(&own.expr) else {
                    continue;
                };
                match (relation, timed.timing, side) {
                    _ if own.variables != [node]
                        || other.variables.contains(&node)
                        || !is_known(at, other) => {}
                    (Relation::Equal, ..) => assets.push((at, other)),
                    (_, _, 0) => bounds.push((TimeBound::LatestStart, other.clone())),
                    (_, Timing::Start, _) => bounds.push((TimeBound::EarliestStart, other.clone())),
                    _ => bounds.push((TimeBound::EarliestEnd, other.clone())),
                }
            }
        }
        let search = |(condition, asset): (usize, &Operand)| {
            let (timed, [partner]) = Timed::of(&asset.expr, Timing::Asset)? else { return None };
            let (bounds, times): (_, Vec<_>) = bounds.iter().cloned().unzip();
            let lookup =
                TimeLookup { set: self.graph.nodes[node].set.clone(), tables: timed.tables.clone(), bounds };
            let arguments =
                [Operand { expr: partner.clone(), ..asset.clone() }].into_iter().chain(times).collect();
            Some(TimeSearch { node, condition, lookup, arguments })
        };
        assets.into_iter().filter_map(search).collect()
    }

    pub fn search_estimate(&self, search: &TimeSearch) -> Estimate {
        let Nearness { tried, found } =
            self.nearness.get(&(search.condition, search.node)).copied().unwrap_or_else(|| {
                let is_open =
                    search.lookup.bounds.iter().map(|&bound| bound == TimeBound::LatestStart).all_equal();
                let tried = TRIED_NODES[usize::from(is_open)];
                Nearness { tried, found: (tried / 2.0).min(self.sizes[search.node]) }
            });
        Estimate { cost: 25.0 + tried + found, ..Estimate::of_fanout(found) }
    }

    /// By searching from a few nodes.
    pub fn measure_nearness(&mut self) -> Result<()> {
        let joined = self.conditions.iter().filter(|it| it.is_implied).map(|it| it.whole.variables.clone());
        for nodes in joined.filter(|it| it.len() == 2 && it[1] < self.sizes.len()).unique().collect_vec() {
            for (&node, &partner) in nodes.iter().zip(nodes.iter().rev()) {
                for search in self.time_searches(node, |_, it| it.is_within(|variable| variable == partner)) {
                    if let Some(nearness) = self.try_search(&search)? {
                        self.nearness.insert((search.condition, node), nearness);
                    }
                }
            }
        }
        Ok(())
    }

    fn try_search(&self, search: &TimeSearch) -> Result<Option<Nearness>> {
        let samples =
            search.arguments.iter().map(|it| self.sample(it)).collect::<Result<Option<Vec<_>>>>()?;
        let Some(samples) = samples else { return Ok(None) };
        let rows = samples[0].len();
        let mut find =
            search.lookup.searcher(&samples.into_iter().map(ColumnarValue::Array).collect_vec(), rows)?;
        let chosen = (0..rows).step_by(rows.div_ceil(SAMPLED_SEARCHES));
        let (searches, mut tried, mut found) = (chosen.len() as f64, 0, 0);
        for row in chosen {
            let mut nodes = [vec![]];
            tried += find(row, &mut nodes);
            found += nodes[0].len();
        }
        Ok(Some(Nearness { tried: tried as f64 / searches, found: (found as f64 + 0.5) / searches }))
    }
}
