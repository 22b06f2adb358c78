//! The nodes and edges of a clause's patterns, and the tables that each may lie in.

use itertools::Itertools;

use super::impossible::Side;
use super::query_graph::{Edge, Node, PathShape, QueryGraph};
use super::{Binder, Typed};
use crate::catalog::HopRequest;
use crate::error::Result;
use crate::storage::{Adjacency, ElementSet};
use crate::syntax::{EdgePattern, Element, Name, PathSearch, Pattern, Span};
use crate::value::{Comparison, Kinds, TableSet, Type, Value};

/// One edge of a pattern as it was matched: the edge or edges, and the node or nodes after them.
type Link = (Typed, Typed);

/// A node of a clause, however many times it is written.
struct Variable<'a> {
    name: &'a Name,
    set: ElementSet,
    is_labelled: bool,
    /// Its column, if an earlier clause bound it.
    earlier: Option<Typed>,
}

impl Variable<'_> {
    fn tables(&self) -> TableSet {
        self.set.tables().collect()
    }

    /// A label keeps its properties, even where nothing can match.
    fn narrow(&mut self, set: ElementSet) {
        if !(set.parts.is_empty() && self.is_labelled) {
            self.set = set;
        }
    }
}

fn as_slice(value: &Value) -> &[Value] {
    value.list().unwrap_or(std::slice::from_ref(value))
}

impl Binder<'_> {
    /// Adds patterns to the frame's query graph, and defines their variables. Gives those that
    /// are computed from others: paths, and the lists of a quantified path pattern.
    pub(super) fn patterns<'p>(&mut self, patterns: &'p [Pattern]) -> Result<Vec<&'p Name>> {
        self.operators += patterns.iter().map(|it| it.nodes.len() + 2 * it.edges.len()).sum::<usize>();
        self.check_size(0)?;
        let mut variables = vec![];
        let mut places: Vec<Vec<usize>> = vec![];
        for pattern in patterns {
            places.push(pattern.nodes.iter().map(|node| self.note_node(node, &mut variables)).try_collect()?);
        }
        let hops =
            patterns.iter().zip(&places).flat_map(|(it, places)| it.edges.iter().zip(places.windows(2)));
        let hops = hops.collect_vec();
        for (edge, ends) in hops.iter().chain(hops.iter().rev()) {
            self.check_hop(edge, [0, 1].map(|end| self.side(&variables[ends[end]])))?;
            self.narrow_ends(edge, ends, &mut variables)?;
        }

        let mut graph = self.frame.graph.take().unwrap_or_default();
        let mut tests = vec![];
        let nodes: Vec<_> =
            variables.iter_mut().map(|it| self.add_node(it, &mut graph, &mut tests)).try_collect()?;
        let (clause, mut computed) = (graph.edges.len(), vec![]);
        for (pattern, places) in patterns.iter().zip(&places) {
            let mut links = vec![];
            for (written, ends) in pattern.edges.iter().zip(places.windows(2)) {
                let (variable, [left, right]) =
                    (&written.element.variable, [0, 1].map(|end| &variables[ends[end]]));
                let repetition = written.repeated.as_ref().map(|body| self.repetition(body)).transpose()?;
                let adjacency = match &repetition {
                    Some(repetition) => repetition.adjacency.clone(),
                    None => self.adjacency(written, left, right).map_err(|error| error.at(variable.span))?,
                };
                let link = self.link(written, &adjacency, left, &nodes[ends[1]].1)?;
                tests.extend(self.name_edges(variable, &link.0)?);
                if let Some(repetition) = &repetition {
                    computed.extend(self.name_repeats(
                        repetition,
                        [&nodes[ends[0]].1, &link.0, &link.1],
                        &mut tests,
                    )?);
                }
                let name = |column: &Typed| column.field().name().clone();
                let hops = repetition.as_ref().map_or(1, |it| it.hops());
                let shape = |(min, max): (usize, Option<usize>)| PathShape {
                    search: pattern.search,
                    min: min.saturating_mul(hops),
                    max: max.map(|max| max.saturating_mul(hops)),
                    nodes_column: name(&link.1),
                    strides: repetition.map(|it| it.strides),
                };
                graph.edges.push(Edge {
                    column: name(&link.0),
                    ends: [nodes[ends[0]].0, nodes[ends[1]].0],
                    adjacency: match written.length {
                        Some(_) => adjacency,
                        None => self.context.catalog.between(adjacency, &left.set, &right.set),
                    },
                    path: written.length.map(shape),
                    clause: (pattern.search == PathSearch::Every).then_some(clause),
                });
                links.push(link);
            }
            if let Some(variable) = &pattern.variable {
                self.check_new(variable)?;
                self.define(&variable.text, self.path(nodes[places[0]].1.clone(), links, variable.span)?);
                computed.push(variable);
            }
        }
        self.frame.graph = Some(graph);
        tests.into_iter().try_for_each(|test| self.filter(test)).map(|()| computed)
    }

    /// Gives a node's place among `variables`, which gain it or its labels.
    fn note_node<'p>(&mut self, node: &'p Element, variables: &mut Vec<Variable<'p>>) -> Result<usize> {
        let (name, catalog, groups) = (&node.variable, self.context.catalog, node.labels.groups());
        let (mut set, is_labelled) = (catalog.labelled(&groups)?, !groups.is_empty());
        let written = variables.iter().find(|it| it.name.text == name.text).map(|it| &it.set);
        self.check_labels(
            &groups,
            written.or(self.lookup(&name.text).and_then(|it| self.node_set(it))),
            name,
        )?;
        if let Some(at) = variables.iter().position(|it| it.name.text == name.text) {
            let known = &mut variables[at];
            known.set = if is_labelled { catalog.intersection(&set, &known.set) } else { known.set.clone() };
            known.is_labelled |= is_labelled;
            return Ok(at);
        }
        let mut earlier = None;
        if let Some(value) = self.lookup(&name.text).cloned() {
            let value = self.as_element(
                value,
                Kinds::NODE,
                &format!("`{}` in a node pattern", name.text),
                name.span,
            )?;
            set = set.within(|table| value.tables().contains(&table));
            earlier = Some(self.store_one(&name.text, value)?);
        }
        variables.push(Variable { name, set, is_labelled, earlier });
        Ok(variables.len() - 1)
    }

    fn side<'v>(&self, variable: &Variable<'v>) -> Side<'v> {
        let known = variable.earlier.as_ref().and_then(|node| self.node_set(node));
        let set = known
            .map_or(variable.set.clone(), |known| self.context.catalog.intersection(&variable.set, known));
        Side { variable: variable.name, is_labelled: variable.is_labelled, set }
    }

    fn adjacency(&self, edge: &EdgePattern, left: &Variable, right: &Variable) -> Result<Adjacency> {
        let repeats = edge.length.is_some_and(|(_, max)| max.is_none_or(|max| max > 1));
        let (near, far) = (&left.tables(), &right.tables());
        self.context.catalog.adjacency(&HopRequest {
            types: &self.edge_types(&edge.element.labels, edge.element.variable.span)?,
            direction: edge.direction,
            near,
            far,
            repeats,
        })
    }

    /// Rules out the tables that an edge cannot end in. A refusal waits, since narrowing may lift it.
    fn narrow_ends(&self, edge: &EdgePattern, ends: &[usize], variables: &mut [Variable]) -> Result<()> {
        if let Some(body) = &edge.repeated {
            let (catalog, inner) = (self.context.catalog, &body.patterns[0].nodes);
            let outermost = ends.iter().zip([&inner[0], &inner[inner.len() - 1]]);
            for (&end, node) in outermost.filter(|_| edge.length.is_some_and(|(min, _)| min > 0)) {
                let narrowed =
                    catalog.intersection(&variables[end].set, &catalog.labelled(&node.labels.groups())?);
                variables[end].narrow(narrowed);
            }
            return Ok(());
        }
        let Ok(adjacency) = self.adjacency(edge, &variables[ends[0]], &variables[ends[1]]) else {
            return Ok(());
        };
        for (side, (&end, &other)) in ends.iter().zip(ends.iter().rev()).enumerate() {
            let sets = adjacency.steps.iter().map(|step| &[&step.near, &step.far][side].nodes);
            let mut tables: TableSet = sets.flat_map(ElementSet::tables).collect();
            if edge.length.is_some_and(|(min, _)| min == 0) {
                tables.extend(variables[other].tables());
            }
            let narrowed = variables[end].set.within(|table| tables.contains(&table));
            variables[end].narrow(narrowed);
        }
        Ok(())
    }

    /// Gives a variable's place in the graph, and its column.
    fn add_node(
        &mut self,
        variable: &mut Variable,
        graph: &mut QueryGraph,
        tests: &mut Vec<Typed>,
    ) -> Result<(usize, Typed)> {
        let node = variable.earlier.clone().unwrap_or_else(|| {
            let node = self.fresh(&variable.name.text, Type::Node(variable.tables()));
            self.define(&variable.name.text, node.clone());
            node
        });
        let column = node.field().name().clone();
        self.node_sets.insert(column.clone(), self.side(variable).set);
        let known = graph.nodes.iter().position(|it| it.column == column);
        if variable.earlier.is_some() && (variable.is_labelled || known.is_none()) {
            tests.push(if variable.is_labelled {
                node.clone().in_set(variable.set.clone())?
            } else {
                node.clone().present()?
            });
        }
        match known {
            Some(at) => variable.set = self.context.catalog.intersection(&graph.nodes[at].set, &variable.set),
            None => graph.nodes.push(Node {
                column,
                set: variable.set.clone(),
                is_given: variable.earlier.is_some(),
            }),
        }
        Ok((known.unwrap_or(graph.nodes.len() - 1), node))
    }

    fn link(
        &mut self,
        edge: &EdgePattern,
        adjacency: &Adjacency,
        left: &Variable,
        right: &Typed,
    ) -> Result<Link> {
        // An edge's properties are those of its type, even where no node can be reached.
        let edges =
            Type::Edge(match self.edge_types(&edge.element.labels, edge.element.variable.span)?.as_slice() {
                [] => adjacency.steps.iter().map(|step| step.edges.table.number).collect(),
                types => self.context.catalog.edges(types)?.tables().collect(),
            });
        let name = &edge.element.variable.text;
        if edge.length.is_none() {
            return Ok((self.fresh(name, edges), right.clone()));
        }
        let reached = adjacency.steps.iter().flat_map(|step| step.far.nodes.tables()).chain(left.tables());
        Ok((
            self.fresh(name, Type::list(edges)),
            self.fresh("nodes", Type::list(Type::Node(reached.collect()))),
        ))
    }

    /// Defines an edge's variable or, if it is defined already, gives the test that both agree.
    fn name_edges(&mut self, variable: &Name, edges: &Typed) -> Result<Option<Typed>> {
        let Some(bound) = self.lookup(&variable.text).cloned() else {
            self.define(&variable.text, edges.clone());
            return Ok(None);
        };
        let bound = bound.expect(
            edges.ty.kinds(),
            &format!("`{}` in this edge pattern", variable.text),
            variable.span,
        )?;
        self.compare(Comparison::Equal, edges.clone(), bound, variable.span).map(Some)
    }

    fn path(&self, first: Typed, links: Vec<Link>, span: Span) -> Result<Typed> {
        let parts: Vec<_> =
            [first].into_iter().chain(links.into_iter().flat_map(|(edges, nodes)| [edges, nodes])).collect();
        let tables = |parity: usize| parts.iter().skip(parity).step_by(2).flat_map(Typed::tables).collect();
        let ty = Type::Path { nodes: tables(0), edges: tables(1) };
        self.strict("path", parts, ty, span, |parts| {
            let links =
                parts[1..].chunks(2).flat_map(|link| as_slice(link[0]).iter().interleave(as_slice(link[1])));
            let elements = [parts[0]].into_iter().chain(links);
            Ok(Value::Path(
                elements
                    .filter_map(
                        |it| if let Value::Node(it) | Value::Edge(it) = it { Some(*it) } else { None },
                    )
                    .collect(),
            ))
        })
    }
}
