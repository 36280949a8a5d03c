//! Discovers the causal graph from the observed transitions, by independence tests.

use serde::{Deserialize, Serialize};
use simulator::tasks::chemistry::{Edges, Size};

use super::Transition;
use super::chi_square::ChiSquare;

/// The causal structure: what each object's next colour may depend on, besides its own colour.
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
pub(crate) struct Structure {
    pub edges: Edges,
    /// Whether the action is a parent of each object.
    pub is_acted_on: Vec<bool>,
}

impl Structure {
    /// Makes a structure with these edges, in which the action is a parent of every object.
    pub(super) fn new(edges: Edges) -> Self {
        Self { is_acted_on: vec![true; edges.objects()], edges }
    }
}

#[derive(Serialize, Deserialize, Clone, Debug)]
pub(crate) struct Test {
    /// The parent object, or `None` for the action.
    parent: Option<usize>,
    child: usize,
    result: ChiSquare,
}

/// Discovers the graph by a test for each pair of objects. The test takes only the steps that painted one of the
/// two, and asks whether the chance that the other changes depends on which one was painted.
///
/// In a graph with no cycles, at most one of them is the other's parent. So the opposite direction shows how often
/// an object changes for no reason, and no order need be known.
pub(super) fn conditional(steps: &[Transition], size: Size, significance: f64) -> (Structure, Vec<Test>) {
    let painting = |parent| steps.iter().filter(move |step| size.parts(step.action.into()).0 == parent);
    let changes = |[parent, child]: [usize; 2]| painting(parent).map(move |step| step.has_changed(child));
    let rate =
        |pair| changes(pair).filter(|&has_changed| has_changed).count() as f64 / changes(pair).count() as f64;
    let test = |pair @ [first, second]: [usize; 2]| {
        let sides = [pair, [second, first]];
        let samples =
            (0..2).flat_map(|side| changes(sides[side]).map(move |has_changed| [side, has_changed.into()]));
        let [parent, child] = sides[usize::from(rate(sides[1]) > rate(sides[0]))];
        Test { parent: Some(parent), child, result: ChiSquare::of(samples) }
    };
    let tests: Vec<Test> = ascending(size).pairs().into_iter().map(test).collect();
    let edges = Edges::new(size.objects, |parent, child| is_found(&tests, Some(parent), child, significance));
    (Structure::new(edges), tests)
}

/// Discovers the graph by the paper's method, which tests each object's change against the action, and against
/// the colour of each object with a lower index. An edge that was found `earlier` stays.
pub(super) fn marginal(
    steps: &[Transition],
    size: Size,
    significance: f64,
    earlier: Option<&Structure>,
) -> (Structure, Vec<Test>) {
    let test = |(parent, child): (Option<usize>, usize)| {
        let sample = |step: &Transition| {
            let [old, new] = [step.before, step.after].map(|state| usize::from(state[child]));
            let cause = parent.map_or(step.action, |parent| step.before[parent]);
            [cause.into(), if old == new { 0 } else { 1 + old * size.colours + new }]
        };
        let repaints = steps.iter().filter(|step| step.has_changed(size.parts(step.action.into()).0));
        Test { parent, child, result: ChiSquare::of(repaints.map(sample)) }
    };
    let pairs = ascending(size).pairs().into_iter().map(|[parent, child]| (Some(parent), child));
    let tests: Vec<Test> = (0..size.objects).map(|child| (None, child)).chain(pairs).map(test).collect();
    let joins = |parent, child| {
        earlier.is_some_and(|earlier| earlier.edges.joins(parent, child))
            || is_found(&tests, Some(parent), child, significance)
    };
    let is_acted_on = |child: usize| {
        earlier.is_some_and(|earlier| earlier.is_acted_on[child])
            || is_found(&tests, None, child, significance)
    };
    let is_acted_on = (0..size.objects).map(is_acted_on).collect();
    (Structure { edges: Edges::new(size.objects, joins), is_acted_on }, tests)
}

/// Returns the graph with every edge from a lower index to a higher one.
pub(super) fn ascending(size: Size) -> Edges {
    Edges::new(size.objects, |parent, child| parent < child)
}

fn is_found(tests: &[Test], parent: Option<usize>, child: usize, significance: f64) -> bool {
    tests
        .iter()
        .any(|test| (test.parent, test.child) == (parent, child) && test.result.p_value < significance)
}
