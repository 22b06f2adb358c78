//! Turns the order that was chosen into operators.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::internal_datafusion_err;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection, lit};
use itertools::Itertools;

use super::branches::Branch;
use super::demand::{Planner, Weighted};
use super::problem::Problem;
use super::search::{Joining, Order, Step};
use super::{Names, with_columns_of};
use crate::bind::element_field;
use crate::expressions::{WordCondition, column, compile, in_set, shares_no_edge};
use crate::operators::{self, *};

pub(super) struct Emitter<'a, 'c> {
    planner: &'a mut Planner<'c>,
    problem: &'a Problem<'a>,
    /// The columns that later steps of the query read.
    needed: &'a Names,
    rows: Weighted,
    /// A node of which no two rows hold the same.
    unique_node: Option<usize>,
}

impl<'a, 'c> Emitter<'a, 'c> {
    pub fn new(
        planner: &'a mut Planner<'c>,
        problem: &'a Problem<'a>,
        needed: &'a Names,
        rows: Weighted,
    ) -> Self {
        Self { planner, problem, needed, rows, unique_node: None }
    }

    pub fn finish(mut self, order: &Order) -> Result<Weighted> {
        for (at, (step, estimate)) in order.steps.iter().enumerate() {
            self.unique_node = match step {
                Step::Scan(node) | Step::Lookup { node, .. } if at == 0 && self.problem.has_single_input => {
                    Some(*node)
                }
                Step::Filter(_) | Step::NodeFilter(_) | Step::Count(_) => self.unique_node,
                _ => None,
            };
            if let (Step::Join(joining), Some(tests)) = (step, self.last_tests(&order.steps[at + 1..])) {
                return self.semi_join(joining, &tests, *estimate).map(|()| self.rows);
            }
            self.step(step, *estimate)?;
        }
        Ok(self.rows)
    }

    /// The conditions of the last steps, if those are all cheap tests and one match for each row is enough.
    fn last_tests(&self, steps: &[(Step, Estimate)]) -> Option<Vec<Expr>> {
        let test = |(step, _): &(Step, Estimate)| match *step {
            Step::Filter(at) if !self.problem.conditions[at].is_costly => Some(self.condition(at)),
            _ => None,
        };
        self.problem.graph.wants_any.then(|| steps.iter().map(test).collect())?
    }

    fn add(
        &mut self,
        operator: impl Operator,
        arguments: Vec<Expr>,
        added: Vec<Field>,
        estimate: Estimate,
    ) -> Result<()> {
        let input = std::mem::replace(&mut self.rows.plan, one_row());
        self.rows.plan = FlatMap::plan(input, Arc::new(operator), arguments, added, estimate)?;
        Ok(())
    }

    fn node_name(&self, node: usize) -> &'a str {
        &self.problem.graph.nodes[node].column
    }

    fn node(&self, node: usize) -> Expr {
        column(self.node_name(node))
    }

    fn edge(&self, edge: usize) -> Expr {
        column(&self.problem.graph.edges[edge].column)
    }

    fn condition(&self, at: usize) -> Expr {
        self.problem.conditions[at].whole.expr.clone()
    }

    fn is_read(&self, edge: usize) -> bool {
        let (problem, variable) = (self.problem, self.problem.edge_variable(edge));
        !problem.rivals[edge].is_empty()
            || problem.conditions.iter().any(|condition| condition.whole.variables.contains(&variable))
            || problem.graph.edges[edge].fields().iter().any(|field| self.needed.contains(field.name()))
    }

    fn step(&mut self, step: &Step, estimate: Estimate) -> Result<()> {
        let (graph, conditions) = (self.problem.graph, &self.problem.conditions);
        let field = |node: usize| element_field(&graph.nodes[node].column);
        match *step {
            Step::Scan(node) => {
                self.add(Scan::new(graph.nodes[node].set.clone()), vec![], vec![field(node)], estimate)
            }
            Step::Lookup { node, condition } => {
                let (property, key) = conditions[condition]
                    .as_lookup(node)
                    .ok_or_else(|| internal_datafusion_err!("no key"))?;
                let (set, property) = (graph.nodes[node].set.clone(), property.clone());
                if let Some(wanted) = WordCondition::of(&conditions[condition].whole.expr) {
                    let arguments = vec![key.expr.clone(), wanted.holds_without_a_match()?];
                    self.add(WordLookup { set, property }, arguments, vec![field(node)], estimate)?;
                    return self.step(&Step::Filter(condition), Estimate::of_fanout(1.0));
                }
                self.add(Lookup { set, property }, vec![key.expr.clone()], vec![field(node)], estimate)
            }
            Step::TimeLookup(ref search) => {
                let arguments = search.arguments.iter().map(|it| it.expr.clone()).collect();
                self.add(search.lookup.clone(), arguments, vec![field(search.node)], estimate)
            }
            Step::Follow { edge, from, into_bound } => self.follow(edge, from, into_bound, estimate),
            Step::Intersect { edges, node } => {
                let (edges, from) =
                    (edges.map(|at| &graph.edges[at]), edges.map(|at| graph.edges[at].other_end(node)));
                let operator = Intersect([0, 1].map(|side| edges[side].adjacency_from(from[side])));
                let added =
                    [field(node)].into_iter().chain(edges.iter().flat_map(|edge| edge.fields())).collect();
                self.add(operator, from.map(|node| self.node(node)).into(), added, estimate)
            }
            Step::Count(ref branch) => self.count(branch, estimate),
            Step::Join(ref joining) => {
                let (join, arguments, added) = self.join(joining)?;
                self.add(join, arguments, added, estimate)
            }
            Step::Filter(at) => self.add(Filter, vec![self.condition(at)], vec![], estimate),
            Step::NodeFilter(at) => {
                let node = conditions[at].whole.variables[0];
                let weigh = Weigh { weights: self.weights(node, &[at], &[])?, nodes_repeat: true };
                self.add(weigh, vec![self.node(node)], vec![], estimate)
            }
            Step::Differ(edge, ref others) => {
                let others = others.iter().map(|&other| self.edge(other)).collect();
                self.add(Filter, vec![shares_no_edge(self.edge(edge), others)], vec![], estimate)
            }
        }
    }

    fn follow(&mut self, at: usize, from: usize, into_bound: bool, estimate: Estimate) -> Result<()> {
        let (graph, is_read) = (self.problem.graph, self.is_read(at));
        let (edge, to) = (&graph.edges[at], graph.edges[at].other_end(from));
        let adjacency = edge.adjacency_from(from);
        let arguments =
            [Some(from), into_bound.then_some(to)].into_iter().flatten().map(|it| self.node(it)).collect();
        let mut added = (!into_bound).then(|| element_field(self.node_name(to))).into_iter().collect_vec();
        if is_read || into_bound && edge.path.is_none() {
            added.extend(edge.fields());
        }
        let Some(path) = &edge.path else {
            return match into_bound {
                true => self.add(HopInto(adjacency), arguments, added, estimate),
                false => self.add(Hop { adjacency, with_edges: is_read }, arguments, added, estimate),
            };
        };
        let (search, min, max, reversed) = (path.search, path.min, path.max, from != edge.ends[0]);
        let stride = path.strides.as_ref().map(|strides| strides[usize::from(reversed)].clone());
        self.add(
            Paths { adjacency, stride, search, min, max, recorded: is_read, reversed },
            arguments,
            added,
            estimate,
        )?;
        if into_bound {
            return Ok(());
        }
        self.add(
            Filter,
            vec![in_set(self.node(to), graph.nodes[to].set.clone())],
            vec![],
            Estimate::of_fanout(1.0),
        )
    }

    fn weights(&self, node: usize, conditions: &[usize], branches: &[&Branch]) -> Result<Weights> {
        let exprs = |places: &[usize]| places.iter().map(|&at| self.condition(at)).collect();
        let branch = |branch: &&Branch| {
            let edge = &self.problem.graph.edges[branch.edge];
            let columns = [self.node_name(branch.node), &edge.column, self.node_name(branch.near)];
            Ok(operators::Branch {
                hop: Hop { adjacency: edge.adjacency_from(branch.near), with_edges: true },
                conditions: Conditions::new(&columns, exprs(&branch.edge_conditions), self.planner.compiler)?,
                far: self.weights(
                    branch.node,
                    &branch.node_conditions,
                    &branch.branches.iter().collect_vec(),
                )?,
            })
        };
        Ok(Weights {
            nodes: self.problem.graph.nodes[node].set.clone(),
            conditions: Conditions::new(&[self.node_name(node)], exprs(conditions), self.planner.compiler)?,
            branches: branches.iter().map(branch).collect::<Result<_>>()?,
        })
    }

    fn count(&mut self, branch: &Branch, estimate: Estimate) -> Result<()> {
        let weights = self.weights(branch.near, &[], &[branch])?;
        let name = self.planner.fresh_name("weight");
        let so_far = self.rows.weight.replace(column(&name)).unwrap_or(lit(1i64));
        let used = self.problem.rivals[branch.edge].iter().map(|&rival| self.edge(rival));
        let arguments = [self.node(branch.near), so_far].into_iter().chain(used).collect();
        let weigh = Weigh { weights, nodes_repeat: self.unique_node != Some(branch.near) };
        self.add(weigh, arguments, vec![Field::new(name, DataType::Int64, false)], estimate)
    }

    /// The operator, its arguments, and the columns of its build side.
    fn join(&mut self, joining: &Joining) -> Result<(Join, Vec<Expr>, Vec<Field>)> {
        let start = Weighted { plan: one_row(), weight: None };
        let built = Emitter::new(self.planner, self.problem, self.needed, start).finish(&joining.build)?.plan;
        let added = built.schema().fields().iter().map(|field| field.as_ref().clone()).collect_vec();
        let pairs = joining.keys.iter().chain(&joining.upper).chain(&joining.lower).collect_vec();
        let values = pairs.iter().map(|pair| pair.build.expr.clone().alias(self.planner.fresh_name("key")));
        let outputs = values.chain(added.iter().map(|field| column(field.name()))).collect();
        let build = self
            .planner
            .compiler
            .compile(LogicalPlan::Projection(Projection::try_new(outputs, Arc::new(built))?))?;
        let shape = JoinShape {
            keys: joining.keys.len(),
            has_upper_bound: joining.upper.is_some(),
            has_lower_bound: joining.lower.is_some(),
        };
        Ok((Join { build, shape }, pairs.iter().map(|pair| pair.probe.expr.clone()).collect(), added))
    }

    fn semi_join(&mut self, joining: &Joining, tests: &[Expr], estimate: Estimate) -> Result<()> {
        let ((join, mut arguments, built), read) =
            (self.join(joining)?, with_columns_of(Names::new(), tests));
        let own = self.rows.plan.schema().fields().iter().filter(|field| read.contains(field.name()));
        let own = own.map(|field| field.as_ref().clone().with_nullable(true)).collect_vec();
        arguments.extend(own.iter().map(|field| column(field.name())));
        let schema = Arc::new(Schema::new([own, built].concat()));
        let conditions = tests.iter().map(|test| compile(test, &schema)).try_collect()?;
        self.add(SemiJoin { join, conditions, schema }, arguments, vec![], estimate)
    }
}
