//! A causal graph.

use serde::{Deserialize, Serialize};

/// A directed graph on the objects. A set of objects is a bit for each.
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
pub struct Edges {
    children: Vec<u32>,
}

impl Edges {
    /// Builds the graph by asking `joins` about each parent and child.
    pub fn new(objects: usize, joins: impl Fn(usize, usize) -> bool) -> Self {
        let children_of = |parent| {
            (0..objects)
                .filter(|&child| child != parent && joins(parent, child))
                .map(|child| 1 << child)
                .sum::<u32>()
        };
        Self { children: (0..objects).map(children_of).collect() }
    }

    /// Returns the number of objects.
    pub fn objects(&self) -> usize {
        self.children.len()
    }

    /// Returns whether there is an edge from `parent` to `child`.
    pub fn joins(&self, parent: usize, child: usize) -> bool {
        self.children[parent] >> child & 1 == 1
    }

    /// Returns the set of an object's children.
    pub fn children(&self, parent: usize) -> u32 {
        self.children[parent]
    }

    /// Returns the set together with all its descendants.
    pub fn downstream(&self, mut set: u32) -> u32 {
        let mut waiting = set;
        while waiting != 0 {
            let new = self.children[waiting.trailing_zeros() as usize] & !set;
            set |= new;
            waiting = waiting & (waiting - 1) | new;
        }
        set
    }

    /// Returns each edge as its parent and its child.
    pub fn pairs(&self) -> Vec<[usize; 2]> {
        let all =
            (0..self.objects()).flat_map(|parent| (0..self.objects()).map(move |child| [parent, child]));
        all.filter(|&[parent, child]| self.joins(parent, child)).collect()
    }

    /// Returns how many edges only one of the two has. One that is reversed counts twice.
    pub fn distance(&self, other: &Self) -> u32 {
        self.children.iter().zip(&other.children).map(|(ours, theirs)| (ours ^ theirs).count_ones()).sum()
    }
}
