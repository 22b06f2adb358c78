//! Chooses the order in which a query graph is matched, by a beam search on estimated cost.
//!
//! The input rows are always the outermost loop, so the order that they came in is kept. A move
//! binds one more node, or counts a branch, or joins a whole part that no edge connects to the rest.
//! Each is followed by every edge and condition that it makes possible.

use std::rc::Rc;

use datafusion::common::internal_datafusion_err;
use datafusion::error::Result;
use itertools::Itertools;

use super::Rule;
use super::branches::Branch;
use super::conditions::{Operand, Relation};
use super::nearness::TimeSearch;
use super::problem::Problem;
use crate::operators::Estimate;

/// A cheaper plan than this is not worth reading a sample for.
const SAMPLED_COST: f64 = 5000.0;
/// Orders that are kept at each step, times the nodes of the graph.
const BEAM: usize = 160;
/// A node with no more matches than this may be bound out of turn.
const FEW_NODES: f64 = 32.0;
/// An estimate of one row may be wrong, and repeating a scan for each row is then quadratic.
const UNCERTAIN_ROWS: f64 = 4.0;

/// One value that the sides of a join meet on.
#[derive(Clone)]
pub(super) struct Pair {
    pub condition: usize,
    pub probe: Operand,
    pub build: Operand,
}

pub(super) struct Joining {
    pub build: Order,
    pub keys: Vec<Pair>,
    /// The build side is at most, or at least, the probe side.
    pub upper: Option<Pair>,
    pub lower: Option<Pair>,
}

#[derive(Clone)]
pub(super) enum Step {
    Scan(usize),
    Lookup {
        node: usize,
        condition: usize,
    },
    TimeLookup(Rc<TimeSearch>),
    /// Follows an edge from one of its ends. If both are bound, it only finds the edge.
    Follow {
        edge: usize,
        from: usize,
        into_bound: bool,
    },
    Intersect {
        edges: [usize; 2],
        node: usize,
    },
    Count(Rc<Branch>),
    Join(Rc<Joining>),
    Filter(usize),
    /// A filter on one node, which is tested once for each node and not for each row.
    NodeFilter(usize),
    /// Keeps the rows where an edge is none of some others.
    Differ(usize, Vec<usize>),
}

/// A way to match some or all of a graph.
#[derive(Clone)]
pub(super) struct Order {
    pub steps: Vec<(Step, Estimate)>,
    /// For each variable, whether the rows hold it, and whether it is bound or counted.
    pub is_bound: Vec<bool>,
    pub is_done: Vec<bool>,
    is_applied: Vec<bool>,
    pub rows: f64,
    is_single: bool,
    cost: f64,
}

impl Order {
    fn push(&mut self, step: Step, estimate: Estimate) {
        let keeps_single = matches!(step, Step::Filter(_) | Step::Differ(..) | Step::Count(_))
            || matches!(step, Step::Lookup { .. }) && estimate.fanout <= 1.0;
        let least_rows = if matches!(step, Step::Scan(_)) && !self.is_single { UNCERTAIN_ROWS } else { 1.0 };
        self.cost += self.rows.max(least_rows) * estimate.cost;
        self.rows = (self.rows * estimate.fanout).min(1e30);
        self.is_single &= keeps_single;
        self.steps.push((step, estimate));
    }

    fn bind(&mut self, variable: usize) {
        (self.is_bound[variable], self.is_done[variable]) = (true, true);
    }

    fn has(&self, operand: &Operand) -> bool {
        operand.variables.iter().all(|&variable| self.is_bound[variable])
    }

    /// Its cost, with that of handing on its rows.
    fn score(&self) -> f64 {
        self.cost + 3.0 * self.rows
    }
}

/// The cheapest order that is found. Conditions are measured first, unless it is cheap anyway.
pub(super) fn best(problem: &mut Problem) -> Result<Order> {
    let order = problem.complete(problem.start(), true)?;
    let has_choices = problem.graph.nodes.len() > 1 || !problem.has_single_input;
    if order.cost < SAMPLED_COST || !has_choices || problem.conditions.is_empty() {
        return Ok(order);
    }
    problem.measure_selectivities()?;
    problem.complete(problem.start(), true)
}

impl Problem<'_> {
    fn start(&self) -> Order {
        let given = self.graph.nodes.iter().map(|node| node.is_given);
        let is_bound = given.chain(self.graph.edges.iter().map(|_| false)).collect_vec();
        let mut order = Order {
            steps: vec![],
            is_done: is_bound.clone(),
            is_bound,
            is_applied: vec![false; self.conditions.len()],
            rows: self.input_rows,
            is_single: self.has_single_input,
            cost: 0.0,
        };
        self.settle(&mut order, &[]);
        order
    }

    /// `is_outermost` is false for the build side of a join, which lists every match itself.
    fn complete(&self, start: Order, is_outermost: bool) -> Result<Order> {
        let nodes = self.graph.nodes.len();
        let progress = |order: &Order| order.is_done[..nodes].iter().filter(|&&done| done).count();
        let (mut levels, mut builds) = (vec![Vec::<Order>::new(); nodes + 1], vec![None; nodes]);
        levels[progress(&start)].push(start);
        for level in 0..=nodes {
            let mut orders = std::mem::take(&mut levels[level]);
            orders.sort_by(|a, b| a.score().total_cmp(&b.score()));
            if level == nodes {
                return orders
                    .into_iter()
                    .next()
                    .ok_or_else(|| internal_datafusion_err!("a pattern has no plan"));
            }
            for order in orders.iter().unique_by(|order| &order.is_done).take((BEAM / nodes).max(1)) {
                let mut moves = self.walks(order, is_outermost);
                if is_outermost && self.rules.allow(Rule::HashJoin) && !order.is_single {
                    moves.extend(self.joins(order, &mut builds)?);
                }
                moves.extend(self.starts(order));
                moves.truncate(if self.rules.allow(Rule::JoinOrder) { usize::MAX } else { 1 });
                moves.into_iter().for_each(|next| levels[progress(&next)].push(next));
            }
        }
        Err(internal_datafusion_err!("a pattern has no plan"))
    }

    /// The edges that lead from a bound node to one that is not done, and that bound node.
    fn frontier(&self, order: &Order) -> impl Iterator<Item = (usize, usize)> {
        self.graph.edges.iter().enumerate().filter_map(|(at, edge)| {
            let from = edge.ends.into_iter().find(|&end| order.is_bound[end])?;
            (!order.is_done[edge.other_end(from)]).then_some((at, from))
        })
    }

    /// `order` with one more step, which binds a node and some edges.
    fn after(&self, order: &Order, step: Step, estimate: Estimate, node: usize, edges: &[usize]) -> Order {
        let mut next = order.clone();
        if let Step::Lookup { condition, .. } = step {
            next.is_applied[condition] = true;
        }
        next.push(step, Estimate { distinct: self.filtered_size(node), ..estimate });
        next.bind(node);
        self.settle(&mut next, edges);
        next
    }

    fn walks(&self, order: &Order, may_count: bool) -> Vec<Order> {
        let (frontier, mut moves) = (self.frontier(order).collect_vec(), vec![]);
        for (at, &(edge, from)) in frontier.iter().enumerate() {
            if let Some(branch) = may_count.then(|| self.branch(order, edge, from)).flatten() {
                let mut next = order.clone();
                for part in branch.all() {
                    (next.is_done[part.node], next.is_done[self.edge_variable(part.edge)]) = (true, true);
                    part.edge_conditions
                        .iter()
                        .chain(&part.node_conditions)
                        .for_each(|&at| next.is_applied[at] = true);
                }
                let estimate = self.branch_estimate(&branch, order.rows.max(1.0));
                next.push(Step::Count(Rc::new(branch)), estimate);
                moves.push(next);
            }
            let (node, fanout) = (self.graph.edges[edge].other_end(from), self.fanout(edge, from));
            let is_hop = |edge: usize| self.graph.edges[edge].path.is_none();
            let meets = |&(other, other_from): &(usize, usize)| {
                is_hop(edge)
                    && is_hop(other)
                    && self.graph.edges[other].other_end(other_from) == node
                    && self.rules.allow(Rule::Intersect)
            };
            for &(other, other_from) in frontier[at + 1..].iter().filter(|it| meets(it)) {
                let other_fanout = self.fanout(other, other_from);
                let shared = fanout * other_fanout / self.sizes[node];
                let cost =
                    6.0 + (0.4 * (fanout + other_fanout)).min(4.0 * fanout.min(other_fanout)) + 2.0 * shared;
                let step = Step::Intersect { edges: [edge, other], node };
                moves.push(self.after(
                    order,
                    step,
                    Estimate { cost, ..Estimate::of_fanout(shared) },
                    node,
                    &[edge, other],
                ));
            }
            // Whatever the averages say, one hub would make a hop and a test cost more than intersecting.
            if !frontier.iter().any(|other| other.0 != edge && meets(other)) {
                let estimate = Estimate { cost: self.walk_cost(edge, from), ..Estimate::of_fanout(fanout) };
                moves.push(self.after(
                    order,
                    Step::Follow { edge, from, into_bound: false },
                    estimate,
                    node,
                    &[edge],
                ));
            }
        }
        moves
    }

    fn starts(&self, order: &Order) -> Vec<Order> {
        let (may_walk, mut moves) = (self.frontier(order).next().is_some(), vec![]);
        for node in (0..self.graph.nodes.len()).filter(|&node| !order.is_done[node]) {
            if self.rules.allow(Rule::IndexLookup) && self.rules.allow(Rule::HashJoin) {
                for search in
                    self.time_searches(node, |at, operand| !order.is_applied[at] && order.has(operand))
                {
                    let estimate = self.search_estimate(&search);
                    moves.push(self.after(order, Step::TimeLookup(Rc::new(search)), estimate, node, &[]));
                }
            }
            let is_ready = |&at: &usize| {
                !order.is_applied[at]
                    && self.conditions[at].as_lookup(node).is_some_and(|(_, key)| order.has(key))
            };
            let lookups =
                (0..self.conditions.len()).filter(|at| self.rules.allow(Rule::IndexLookup) && is_ready(at));
            let matches = |at: usize| self.sizes[node] * self.conditions[at].selectivity;
            match lookups.min_by(|&a, &b| matches(a).total_cmp(&matches(b))) {
                Some(condition) => {
                    let estimate = Estimate {
                        cost: 8.0 + matches(condition),
                        ..Estimate::of_fanout(matches(condition))
                    };
                    moves.push(self.after(order, Step::Lookup { node, condition }, estimate, node, &[]));
                }
                None if may_walk && self.filtered_size(node) > FEW_NODES => {}
                None => {
                    let estimate = Estimate {
                        cost: 1.0 + 0.3 * self.sizes[node],
                        ..Estimate::of_fanout(self.sizes[node])
                    };
                    moves.push(self.after(order, Step::Scan(node), estimate, node, &[]));
                }
            }
        }
        moves
    }

    /// The variables that edges connect to a node.
    fn component(&self, node: usize) -> Vec<bool> {
        let (mut is_inside, mut open) = (vec![false; self.edge_variable(self.graph.edges.len())], vec![node]);
        while let Some(node) = open.pop() {
            if !std::mem::replace(&mut is_inside[node], true) {
                for edge in self.edges_at(node) {
                    is_inside[self.edge_variable(edge)] = true;
                    open.push(self.graph.edges[edge].other_end(node));
                }
            }
        }
        is_inside
    }

    /// Joins with each component that is untouched. `builds` keeps their orders, by first node.
    fn joins(&self, order: &Order, builds: &mut [Option<Order>]) -> Result<Vec<Order>> {
        let (mut moves, mut is_seen) = (vec![], order.is_done.clone());
        for node in 0..self.graph.nodes.len() {
            if is_seen[node] {
                continue;
            }
            let is_inside = self.component(node);
            let inside = is_inside.iter().positions(|&it| it).collect_vec();
            inside.iter().for_each(|&variable| is_seen[variable] = true);
            if inside.iter().any(|&variable| order.is_done[variable]) {
                continue;
            }
            let is_built =
                |operand: &Operand| !operand.variables.is_empty() && operand.is_within(|it| is_inside[it]);
            let build = match &builds[node] {
                Some(build) => build.clone(),
                None => {
                    let start = Order {
                        steps: vec![],
                        is_bound: vec![false; is_inside.len()],
                        is_done: is_inside.iter().map(|&it| !it).collect(),
                        is_applied: self.conditions.iter().map(|it| !is_built(&it.whole)).collect(),
                        rows: 1.0,
                        is_single: true,
                        cost: 0.0,
                    };
                    builds[node].insert(self.complete(start, false)?).clone()
                }
            };
            let mut joining = Joining { build, keys: vec![], upper: None, lower: None };
            for (condition, relation) in self.conditions.iter().map(|it| &it.relation).enumerate() {
                let Some((relation, sides)) = relation.as_ref().filter(|_| !order.is_applied[condition])
                else {
                    continue;
                };
                let Some(built) = (0..2).find(|&side| is_built(&sides[side]) && order.has(&sides[1 - side]))
                else {
                    continue;
                };
                let pair = Pair { condition, build: sides[built].clone(), probe: sides[1 - built].clone() };
                match relation {
                    _ if is_built(&self.conditions[condition].whole) => {}
                    Relation::Equal => joining.keys.push(pair),
                    Relation::AtMost if built == 0 => drop(joining.upper.get_or_insert(pair)),
                    Relation::AtMost => drop(joining.lower.get_or_insert(pair)),
                    Relation::NotEqual | Relation::In | Relation::Words => {}
                }
            }
            let pairs = joining.keys.iter().chain(&joining.upper).chain(&joining.lower).collect_vec();
            if pairs.is_empty() && joining.build.steps.len() == 1 {
                continue;
            }
            let is_last = (0..self.graph.nodes.len()).all(|node| is_inside[node] || order.is_done[node]);
            let fanout = joining.build.rows * self.joined_share(&joining);
            let fanout = if self.graph.wants_any && is_last { fanout.min(1.0) } else { fanout };
            let mut next = order.clone();
            next.cost += joining.build.cost + 10.0 * joining.build.rows;
            for (at, condition) in self.conditions.iter().enumerate() {
                next.is_applied[at] |=
                    is_built(&condition.whole) || pairs.iter().any(|pair| pair.condition == at);
            }
            let retests = [&joining.upper, &joining.lower]
                .into_iter()
                .flatten()
                .map(|pair| pair.condition)
                .filter(|&at| !self.conditions[at].is_implied)
                .collect_vec();
            next.push(
                Step::Join(Rc::new(joining)),
                Estimate { cost: 12.0 + 2.0 * fanout, ..Estimate::of_fanout(fanout) },
            );
            for at in retests {
                next.push(
                    Step::Filter(at),
                    Estimate { cost: self.conditions[at].cost(), ..Estimate::of_fanout(1.0) },
                );
            }
            // Edges of the build side have been told apart from each other already.
            for edge in inside.iter().filter_map(|variable| variable.checked_sub(self.graph.nodes.len())) {
                self.differ(&mut next, edge);
            }
            inside.into_iter().for_each(|variable| next.bind(variable));
            self.settle(&mut next, &[]);
            moves.push(next);
        }
        Ok(moves)
    }

    /// The share of the build side that matches one row.
    fn joined_share(&self, joining: &Joining) -> f64 {
        let measured = |pair: &Pair| {
            let node = pair.build.variables[0];
            Some(self.nearness.get(&(pair.condition, node))?.found / self.sizes[node])
        };
        let guessed = |pair: &Pair| self.conditions[pair.condition].selectivity;
        // What was measured for a shared asset takes in the bounds on its times.
        let bounds = joining.upper.iter().chain(&joining.lower);
        let bounds = bounds.filter(|_| joining.keys.iter().all(|pair| measured(pair).is_none())).map(guessed);
        joining.keys.iter().map(|pair| measured(pair).unwrap_or(guessed(pair))).chain(bounds).product()
    }

    /// Tells an edge apart from its rivals that are bound.
    fn differ(&self, order: &mut Order, edge: usize) {
        let bound = self.rivals[edge]
            .iter()
            .copied()
            .filter(|&rival| order.is_bound[self.edge_variable(rival)])
            .collect_vec();
        if !bound.is_empty() {
            order.push(Step::Differ(edge, bound), Estimate::of_fanout(1.0));
        }
    }

    /// Binds the edges that a move has found, then tests and finds all that the bound nodes allow.
    fn settle(&self, order: &mut Order, found: &[usize]) {
        let mut found = found.to_vec();
        loop {
            for edge in found.drain(..) {
                self.differ(order, edge);
                order.bind(self.edge_variable(edge));
            }
            self.apply_ready(order, false);
            let is_closed = |&at: &usize| {
                !order.is_done[self.edge_variable(at)]
                    && self.graph.edges[at].ends.iter().all(|&end| order.is_bound[end])
            };
            let closed = (0..self.graph.edges.len())
                .filter(is_closed)
                .min_by_key(|&at| self.graph.edges[at].path.is_some());
            let Some(edge) = closed else { return self.apply_ready(order, true) };
            let [left, right] = self.graph.edges[edge].ends;
            let from = if self.walk_cost(edge, right) < self.walk_cost(edge, left) { right } else { left };
            let cost =
                if self.graph.edges[edge].path.is_some() { 0.5 * self.walk_cost(edge, from) } else { 6.0 };
            let estimate =
                Estimate { cost, ..Estimate::of_fanout(self.fanout(edge, left) / self.sizes[right]) };
            order.push(Step::Follow { edge, from, into_bound: true }, estimate);
            found.push(edge);
        }
    }

    /// Tests the conditions whose variables are bound, in the order written.
    fn apply_ready(&self, order: &mut Order, with_costly: bool) {
        for (at, condition) in self.conditions.iter().enumerate() {
            if order.is_applied[at] || !order.has(&condition.whole) || condition.is_costly && !with_costly {
                continue;
            }
            order.is_applied[at] = true;
            if condition.is_implied {
                continue;
            }
            let size = match condition.whole.variables[..] {
                [node] if !condition.whole.reads_input && !condition.compares_vectors() => {
                    self.graph.nodes.get(node).filter(|it| !it.is_given).map(|_| self.sizes[node])
                }
                _ => None,
            };
            let estimate = Estimate::of_fanout(condition.selectivity);
            match size.filter(|size| self.rules.allow(Rule::NodeFilter) && order.rows > 1000.0 + 3.0 * size) {
                Some(size) => order.push(
                    Step::NodeFilter(at),
                    Estimate { cost: 1.5 + condition.cost() * size / order.rows, ..estimate },
                ),
                None => order.push(Step::Filter(at), Estimate { cost: condition.cost(), ..estimate }),
            }
        }
    }
}
