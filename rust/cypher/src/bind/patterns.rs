//! Walking one pattern outwards from a chosen node.

use std::sync::Arc;

use itertools::Itertools;
use mmkg_fusion::element::ElementSet;
use mmkg_fusion::functions::Comparison;
use mmkg_fusion::operators::{PathSearch, Paths, Scan};

use super::matching::{Access, Pending};
use super::{Binder, Typed};
use crate::catalog::HopRequest;
use crate::error::{Result, refuse};
use crate::syntax::{Direction, Element, Name, Pattern, Span, is_hidden};
use crate::value::{Kinds, TableSet, Type, Value};

/// One edge of a pattern as it was matched: the edge or edges, and the node or nodes after them.
type Link = (Typed, Typed);

fn as_slice(value: &Value) -> &[Value] {
    value.list().unwrap_or(std::slice::from_ref(value))
}

impl Binder<'_> {
    pub(super) fn pattern(&mut self, pattern: &Pattern, start: usize, pending: &mut Pending) -> Result<()> {
        let mut nodes = vec![Typed::null(); pattern.nodes.len()];
        let mut links = vec![None; pattern.edges.len()];
        nodes[start] = self.start_node(&pattern.nodes[start], pending)?;
        let rightwards = (start..pattern.edges.len()).map(|edge| (edge, edge, edge + 1));
        for (edge, from, to) in rightwards.chain((0..start).rev().map(|edge| (edge, edge + 1, edge))) {
            let link;
            (nodes[to], link) = self.step(pattern, edge, &nodes[from], to, pending)?;
            links[edge] = link;
            self.apply_ready(pending)?;
        }
        if let Some(variable) = &pattern.variable {
            if self.lookup(&variable.text).is_some() {
                refuse!(at variable.span, "`{}` is already defined", variable.text);
            }
            let path =
                self.path(nodes.swap_remove(0), links.into_iter().flatten().collect(), variable.span)?;
            let path = self.store_one(&variable.text, path)?;
            self.define(&variable.text, path);
            self.apply_ready(pending)?;
        }
        Ok(())
    }

    /// One set for each group of a node's labels, and the tables that all of them share.
    fn label_sets(&self, node: &Element) -> Result<(Vec<ElementSet>, TableSet)> {
        let sets: Vec<_> = node.labels.iter().map(|group| self.context.catalog.nodes(group)).try_collect()?;
        let tables =
            sets.iter().fold(self.context.catalog.node_tables(), |all, set| &all & &set.tables().collect());
        Ok((sets, tables))
    }

    /// The node that a variable already holds, as a column.
    fn bound_node(&mut self, variable: &Name) -> Result<Option<Typed>> {
        let Some(value) = self.lookup(&variable.text).cloned() else { return Ok(None) };
        let node = self.as_element(
            value,
            Kinds::NODE,
            &format!("`{}` in a node pattern", variable.text),
            variable.span,
        )?;
        self.store_one(&variable.text, node).map(Some)
    }

    fn start_node(&mut self, element: &Element, pending: &mut Pending) -> Result<Typed> {
        let (mut sets, tables) = self.label_sets(element)?;
        let variable = &element.variable.text;
        let node = match self.bound_node(&element.variable)? {
            Some(node) => {
                if sets.is_empty() {
                    self.filter(node.clone().present()?)?;
                }
                Typed { ty: Type::Node(&node.tables() & &tables), ..node }
            }
            None => {
                let scanned = if sets.is_empty() { self.context.catalog.nodes(&[])? } else { sets.remove(0) };
                let node = self.fresh(variable, Type::Node(tables.clone()));
                self.flat_map(
                    Arc::new(Scan(scanned.within(|table| tables.contains(&table)))),
                    vec![],
                    &[&node],
                )?;
                self.define(variable, node.clone());
                self.apply_key(pending, variable)?;
                node
            }
        };
        self.keep_labelled(&node, sets)?;
        self.apply_ready(pending).map(|()| node)
    }

    fn keep_labelled(&mut self, node: &Typed, sets: Vec<ElementSet>) -> Result<()> {
        if sets.is_empty() { Ok(()) } else { self.filter(node.clone().in_all(sets)?) }
    }

    /// Follows one edge of a pattern from `from`. Gives the node reached, and the link if recorded.
    fn step(
        &mut self,
        pattern: &Pattern,
        edge: usize,
        from: &Typed,
        to: usize,
        pending: &mut Pending,
    ) -> Result<(Typed, Option<Link>)> {
        let (reversed, written, target) = (to == edge, &pattern.edges[edge], &pattern.nodes[to]);
        let (variable, span) = (&written.element.variable, written.element.variable.span);
        // A search that knows its end records only the paths that reach it.
        if written.length.is_some() && self.cost_of_starting(target, pending)?.0 == Access::OneId {
            self.start_node(target, pending)?;
        }
        let (mut sets, mut tables) = self.label_sets(target)?;
        let bound = self.bound_node(&target.variable)?;
        tables.retain(|table| bound.as_ref().is_none_or(|node| node.tables().contains(table)));
        let direction = match (written.direction, reversed) {
            (Direction::Right, true) => Direction::Left,
            (Direction::Left, true) => Direction::Right,
            (same, _) => same,
        };
        let types = written.element.labels.first().map_or(&[][..], Vec::as_slice);
        let repeats = written.length.is_some_and(|(_, max)| max.is_none_or(|max| max > 1));
        let request = HopRequest { types, direction, near: &from.tables(), far: &tables, repeats };
        let adjacency = self.context.catalog.adjacency(&request).map_err(|error| error.at(span))?;
        // An edge's properties are those of its type, even where no node can be reached.
        let edge_tables: TableSet = match types {
            [] => adjacency.steps.iter().map(|step| step.edges.table.number).collect(),
            _ => self.context.catalog.edges(types)?.tables().collect(),
        };
        let mut reached: TableSet = adjacency.steps.iter().flat_map(|step| step.far.nodes.tables()).collect();

        let (node, link) = if let Some((min, max)) = written.length {
            reached.extend(from.tables());
            let node = self.fresh(&target.variable.text, Type::Node(&reached & &tables));
            let recorded = pattern.variable.is_some()
                || pending.edge_count > 1
                || !is_hidden(&variable.text)
                || !written.element.properties.is_empty();
            let link = recorded.then(|| {
                (
                    self.fresh(&variable.text, Type::list(Type::Edge(edge_tables))),
                    self.fresh("nodes", Type::list(Type::Node(reached))),
                )
            });
            let added: Vec<_> =
                [&node].into_iter().chain(link.iter().flat_map(|it| [&it.0, &it.1])).collect();
            let paths = Paths { adjacency, search: pattern.search, min, max, recorded, reversed };
            self.flat_map(
                Arc::new(paths),
                [from.clone()].into_iter().chain(bound.clone()).collect(),
                &added,
            )?;
            (node, link)
        } else {
            let far = if sets.is_empty() { self.context.catalog.nodes(&[])? } else { sets.remove(0) };
            let types = (Type::Edge(edge_tables), Type::Node(&reached & &tables));
            let (edge, node) =
                self.hop(from, adjacency, far, (&variable.text, &target.variable.text), types)?;
            if let Some(bound) = &bound {
                self.keep_equal(&node, bound, span)?;
            }
            (node.clone(), Some((edge, if reversed { from.clone() } else { node })))
        };
        self.keep_labelled(&node, sets)?;
        if bound.is_none() {
            self.define(&target.variable.text, node.clone());
        }
        if let Some((edges, _)) = &link {
            self.name_edges(variable, edges)?;
            if pattern.search == PathSearch::Every {
                self.keep_unique(edges, pending, span)?;
            }
        }
        Ok((node, link))
    }

    fn keep_equal(&mut self, left: &Typed, right: &Typed, span: Span) -> Result<()> {
        self.filter(self.compare(Comparison::Equal, left.clone(), right.clone(), span)?)
    }

    fn name_edges(&mut self, variable: &Name, edges: &Typed) -> Result<()> {
        match self.lookup(&variable.text).cloned() {
            Some(bound) => {
                let bound = bound.expect(
                    edges.ty.kinds(),
                    &format!("`{}` in this edge pattern", variable.text),
                    variable.span,
                )?;
                self.keep_equal(edges, &bound, variable.span)
            }
            None => {
                self.define(&variable.text, edges.clone());
                Ok(())
            }
        }
    }

    /// No edge is matched twice in one MATCH.
    fn keep_unique(&mut self, edges: &Typed, pending: &mut Pending, span: Span) -> Result<()> {
        let mut tests = vec![];
        for earlier in pending.edges.iter().filter(|earlier| !earlier.tables().is_disjoint(&edges.tables())) {
            let (a, b) = (earlier.clone(), edges.clone());
            tests.push(match (a.arrow.is_nested(), b.arrow.is_nested()) {
                (false, false) => self.compare(Comparison::NotEqual, a, b, span)?,
                (false, true) => self.contains(a, b, span)?.negated()?,
                (true, false) => self.contains(b, a, span)?.negated()?,
                (true, true) => self.strict("disjoint", vec![a, b], Type::Bool, span, |lists| {
                    let edges = lists
                        .iter()
                        .flat_map(|list| as_slice(list))
                        .map(|it| if let Value::Edge(edge) = it { *edge } else { 0 });
                    Ok(Value::Bool(edges.sorted_unstable().tuple_windows().all(|(a, b)| a != b)))
                })?,
            });
        }
        pending.edges.push(edges.clone());
        match tests.len() {
            0 => Ok(()),
            1 => self.filter(tests.swap_remove(0)),
            _ => self.filter(self.combine(crate::syntax::Logic::And, &tests, "edges_differ")?),
        }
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
