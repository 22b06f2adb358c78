//! Finds the parts of a pattern that can be counted and not listed: trees that nothing else reads.

use super::problem::Problem;
use super::search::Order;
use crate::operators::Estimate;

/// Deeper trees are walked, since counting one recurses.
const MAX_DEPTH: usize = 32;

/// An edge, the node beyond it, and all that hangs from that.
pub(super) struct Branch {
    pub edge: usize,
    pub near: usize,
    pub node: usize,
    pub edge_conditions: Vec<usize>,
    pub node_conditions: Vec<usize>,
    pub branches: Vec<Branch>,
}

impl Branch {
    /// It and every branch within it.
    pub fn all(&self) -> Vec<&Self> {
        [self].into_iter().chain(self.branches.iter().flat_map(Self::all)).collect()
    }
}

impl Problem<'_> {
    /// The branch that hangs from a bound node by an edge, if all of it can be counted.
    pub fn branch(&self, order: &Order, edge: usize, near: usize) -> Option<Branch> {
        let branch = self.grow_branch(order, edge, near, &mut vec![], 0)?;
        let parts = branch.all();
        let is_inside = |&variable: &usize| {
            parts.iter().any(|it| it.node == variable || self.edge_variable(it.edge) == variable)
        };
        let reading =
            self.conditions.iter().filter(|condition| condition.whole.variables.iter().any(is_inside));
        let taken = parts.iter().map(|it| it.edge_conditions.len() + it.node_conditions.len());
        // Only the first edge can leave out edges that the row has used.
        let is_single = |&rival: &usize| {
            order.is_bound[self.edge_variable(rival)] && self.graph.edges[rival].path.is_none()
        };
        let rivals = &self.rivals[edge];
        (reading.count() == taken.sum::<usize>()
            && (rivals.is_empty() || branch.edge_conditions.is_empty() && rivals.iter().all(is_single))
            && parts[1..].iter().all(|it| self.rivals[it.edge].is_empty()))
        .then_some(branch)
    }

    fn grow_branch(
        &self,
        order: &Order,
        edge: usize,
        near: usize,
        seen: &mut Vec<usize>,
        depth: usize,
    ) -> Option<Branch> {
        let (node, variable) = (self.graph.edges[edge].other_end(near), self.edge_variable(edge));
        if depth == MAX_DEPTH
            || order.is_done[node]
            || seen.contains(&node)
            || !self.is_unread[node]
            || !self.is_unread[variable]
        {
            return None;
        }
        seen.push(node);
        let is_own = |&at: &usize| {
            let whole = &self.conditions[at].whole;
            whole.is_within(|it| [near, node, variable].contains(&it))
                && whole.variables.iter().any(|&it| it != near)
                && !self.conditions[at].compares_vectors()
        };
        let (node_conditions, edge_conditions) = (0..self.conditions.len())
            .filter(is_own)
            .partition(|&at| self.conditions[at].whole.variables == [node]);
        let onward = self.edges_at(node).filter(|&other| other != edge);
        let branches =
            onward.map(|next| self.grow_branch(order, next, node, seen, depth + 1)).collect::<Option<_>>()?;
        Some(Branch { edge, near, node, edge_conditions, node_conditions, branches })
    }

    /// The share of rows for which a branch matches, and the work of counting it for so many rows.
    pub fn branch_estimate(&self, branch: &Branch, rows: f64) -> Estimate {
        let (nodes, fanout) = (rows.min(self.sizes[branch.near]), self.fanout(branch.edge, branch.near));
        let conditions = |places: &[usize]| {
            let each = places.iter().map(|&at| &self.conditions[at]);
            each.fold((1.0, 0.0), |(kept, cost), it| (kept * it.selectivity, cost + kept * it.cost()))
        };
        let ((edges_kept, edge_cost), (nodes_kept, node_cost)) =
            (conditions(&branch.edge_conditions), conditions(&branch.node_conditions));
        let is_leaf = branch.node_conditions.is_empty() && branch.branches.is_empty();
        let per_edge = if edge_cost > 0.0 {
            3.0 + edge_cost
        } else if is_leaf {
            0.05
        } else {
            0.6
        };
        let reached = (nodes * fanout * edges_kept).min(self.sizes[branch.node]);
        let mut total = rows
            + nodes * (1.0 + fanout * per_edge)
            + if is_leaf { 0.0 } else { reached * (3.0 + node_cost) };
        let mut matches = fanout * edges_kept * nodes_kept;
        for inner in &branch.branches {
            let estimate = self.branch_estimate(inner, (reached * nodes_kept).max(1.0));
            total += estimate.cost * reached * nodes_kept;
            matches *= estimate.fanout;
        }
        Estimate { cost: total / rows, ..Estimate::of_fanout(matches.min(1.0)) }
    }
}
