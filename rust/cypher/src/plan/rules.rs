//! The rules, by the names that switch them off.

use crate::error::{Error, Result};

#[derive(Clone, Copy)]
pub(crate) enum Rule {
    JoinOrder,
    IndexLookup,
    HashJoin,
    Intersect,
    CountBranches,
    NodeFilter,
    GroupByElement,
    SimilarityScan,
    ScoreInPlace,
    LateFetch,
    FetchAtRoot,
    Parallel,
}

/// The names that [`crate::Options::disabled_rules`] takes.
pub const RULES: [&str; Rule::Parallel as usize + 1] = [
    "join_order",
    "index_lookup",
    "hash_join",
    "intersect",
    "count_branches",
    "node_filter",
    "group_by_element",
    "similarity_scan",
    "score_in_place",
    "late_fetch",
    "fetch_at_root",
    "parallel",
];

/// Which rules may be used. By default, all.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Rules {
    disabled: [bool; RULES.len()],
}

impl Rules {
    pub fn without(names: &[String]) -> Result<Self> {
        let mut rules = Self::default();
        for name in names {
            let at = RULES
                .iter()
                .position(|rule| rule == name)
                .ok_or_else(|| Error::unknown("rule", name, RULES))?;
            rules.disabled[at] = true;
        }
        Ok(rules)
    }

    pub fn allow(self, rule: Rule) -> bool {
        !self.disabled[rule as usize]
    }
}
