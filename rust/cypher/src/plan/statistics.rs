//! How many rows an edge gives, and how many a condition keeps.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use datafusion::common::tree_node::TreeNode;
use datafusion::error::Result;
use datafusion::logical_expr::Expr;
use itertools::Itertools;
use mmkg_fusion::as_call;
use mmkg_index::Keys;

use super::conditions::{Condition, Operand, Relation};
use super::problem::Problem;
use crate::bind::Edge;
use crate::error::{Error, ErrorKind};
use crate::expressions::{Property, Timed, compile};
use crate::storage::End;
use crate::syntax::PathSearch;

const SAMPLE_NODES: usize = 256;
/// What is assumed of a list, and of a path with no greatest length.
const LIST_ITEMS: f64 = 10.0;
const PATH_LENGTH: usize = 30;

pub(super) struct EdgeStatistics {
    /// The matches between the sets at its ends.
    pub matches: f64,
    /// The work of listing those of one node, from the left and from the right.
    pub walk_costs: [f64; 2],
}

impl EdgeStatistics {
    pub fn new(edge: &Edge, sizes: &[f64]) -> Result<Self> {
        let (hops, sizes) = (edge.adjacency.estimate()?, edge.ends.map(|end| sizes[end]));
        let Some(path) = &edge.path else {
            return Ok(Self { matches: hops, walk_costs: sizes.map(|size| 3.0 + hops / size) });
        };
        let mut nodes = [0.0; 2];
        for (side, count) in nodes.iter_mut().enumerate() {
            let ends = edge.adjacency.steps.iter().map(|step| -> &End { [&step.near, &step.far][side] });
            let parts = ends.flat_map(|end| &end.nodes.parts).unique_by(|rows| rows.table.number);
            *count = parts.map(|rows| rows.count()).sum::<Result<usize>>()?.max(1) as f64;
        }
        let longest = path.max.unwrap_or(usize::MAX).min(path.min.saturating_add(PATH_LENGTH));
        let paths = [0, 1].map(|side| {
            let walks = (path.min..=longest).map(|length| (hops / nodes[side]).powf(length as f64));
            walks.sum::<f64>().min(if path.search == PathSearch::Every { 1e12 } else { nodes[1 - side] })
        });
        let matches =
            [0, 1].map(|side| sizes[side] * paths[side] * (sizes[1 - side] / nodes[1 - side]).min(1.0));
        Ok(Self { matches: matches[0].max(matches[1]), walk_costs: paths.map(|paths| 10.0 + 10.0 * paths) })
    }
}

impl Problem<'_> {
    /// The size of the set of the only node that an operand reads.
    fn size_behind(&self, operand: &Operand) -> Option<f64> {
        if let [node] = operand.variables[..] { self.sizes.get(node).copied() } else { None }
    }

    fn guess(&self, condition: &Condition) -> f64 {
        // Most of what these rule out, the join that they imply has ruled out already.
        if !condition.is_implied
            && condition.whole.expr.exists(|it| Ok(as_call::<Timed>(it).is_some())).unwrap_or(false)
        {
            return 0.9;
        }
        let Some((relation, sides)) = &condition.relation else { return 0.3 };
        let names_one = |side: &&Operand| {
            matches!(side.expr, Expr::Column(_)) || side.as_property().is_some_and(Property::is_id)
        };
        let one_in =
            sides.iter().filter(names_one).filter_map(|side| self.size_behind(side)).reduce(f64::max);
        let equal = one_in.map_or(0.02, f64::recip);
        match relation {
            Relation::Equal => equal,
            Relation::In => (LIST_ITEMS * equal).min(0.5),
            Relation::Words => 0.01,
            Relation::NotEqual => 0.95,
            Relation::AtMost if sides.iter().all(|side| side.expr.any_column_refs()) => 0.2,
            Relation::AtMost => 0.4,
        }
    }

    /// From the form of each condition, with nothing read.
    pub fn guess_selectivities(&mut self) {
        for at in 0..self.conditions.len() {
            self.conditions[at].selectivity = self.guess(&self.conditions[at]);
        }
    }

    /// An operand of one node, computed for a sample of its set. Rows on which it fails may never
    /// be reached, so that is not the query's failure.
    pub fn sample(&self, operand: &Operand) -> Result<Option<ArrayRef>> {
        let Some(node) =
            self.size_behind(operand).filter(|_| !operand.reads_input).map(|_| operand.variables[0])
        else {
            return Ok(None);
        };
        let node = &self.graph.nodes[node];
        let nodes: ArrayRef = Arc::new(node.set.sample(SAMPLE_NODES)?);
        let batch = RecordBatch::try_from_iter([(&node.column, nodes)])?;
        let values = compile(&operand.expr, &batch.schema())?.evaluate(&batch);
        match values.and_then(|values| values.into_array(batch.num_rows())).map_err(Error::from) {
            Ok(values) => Ok(Some(values).filter(|values| !values.is_empty())),
            Err(error) if error.kind() == ErrorKind::Query && error.external().is_none() => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    fn measure(&self, condition: &Condition) -> Result<Option<f64>> {
        let fixes_id =
            |node: &usize| condition.as_lookup(*node).is_some_and(|(property, _)| property.is_id());
        let is_by_id = condition.whole.variables.iter().any(fixes_id);
        if condition.is_costly || is_by_id && matches!(condition.relation, Some((Relation::Equal, _))) {
            return Ok(None);
        }
        if let Some(truths) = self.sample(&condition.whole)? {
            let (sampled, size) = (truths.len() as f64, self.size_behind(&condition.whole).unwrap_or(1.0));
            return Ok(Some(match truths.as_boolean().true_count() {
                0 => (size * sampled).sqrt().recip(),
                kept => kept as f64 / sampled,
            }));
        }
        // Two rows are as likely to join as two rows of either side are to be alike.
        let Some((Relation::Equal, sides)) = &condition.relation else { return Ok(None) };
        let mut chances = vec![];
        for side in sides {
            let Some(values) = self.sample(side)? else { continue };
            let (keys, sampled) = (Keys::new(&values)?, values.len() as f64);
            let alike = (0..values.len())
                .filter_map(|row| keys.get(row))
                .counts()
                .into_values()
                .map(|it| it * (it - 1));
            let rarest = self.size_behind(side).map_or(0.0, f64::recip);
            chances.push((alike.sum::<usize>() as f64 / (sampled * sampled)).max(rarest));
        }
        Ok(chances.into_iter().reduce(f64::min))
    }

    /// By trying each condition on a sample, with the parameters of this first run.
    pub fn measure_selectivities(&mut self) -> Result<()> {
        for at in 0..self.conditions.len() {
            if let Some(measured) = self.measure(&self.conditions[at])? {
                self.conditions[at].selectivity = measured;
            }
        }
        self.measure_nearness()
    }
}
