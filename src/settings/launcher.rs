//! This process's place among the ranks that a launcher has started on its node.

use super::variables::text;
use crate::platform::Cores;

/// The variables that give a rank's number on its node. A launcher inside a batch job, or `torchrun`
/// inside either, inherits the outer one's, so the innermost come first.
const LOCAL_RANK: [&str; 8] = [
    "LOCAL_RANK",
    "OMPI_COMM_WORLD_LOCAL_RANK",
    "MV2_COMM_WORLD_LOCAL_RANK",
    "MPI_LOCALRANKID",
    "PALS_LOCAL_RANKID",
    "PMI_LOCAL_RANK",
    "FLUX_TASK_LOCAL_ID",
    "SLURM_LOCALID",
];
/// Those that give the ranks on the node. Flux and Slurm have none.
const LOCAL_SIZE: [&str; 6] = [
    "LOCAL_WORLD_SIZE",
    "OMPI_COMM_WORLD_LOCAL_SIZE",
    "MV2_COMM_WORLD_LOCAL_SIZE",
    "MPI_LOCALNRANKS",
    "PALS_LOCAL_SIZE",
    "PMI_LOCAL_SIZE",
];

fn number(name: &str) -> Option<usize> {
    text(name)?.parse().ok()
}

pub fn local_rank() -> usize {
    LOCAL_RANK.into_iter().find_map(number).unwrap_or(0)
}

/// The ranks on this node, and a variable that their launcher has set for each.
fn local_ranks() -> Option<(usize, &'static str)> {
    let stated = LOCAL_SIZE.into_iter().find_map(|name| Some((number(name)?, name)));
    let flux = || {
        let ranks = number("FLUX_JOB_SIZE")?.div_ceil(number("FLUX_JOB_NNODES")?.max(1));
        Some((ranks, "FLUX_JOB_SIZE"))
    };
    let slurm = || {
        let ranks = tasks_on_node(&text("SLURM_STEP_TASKS_PER_NODE")?, number("SLURM_NODEID")?)?;
        Some((ranks, "SLURM_STEP_TASKS_PER_NODE"))
    };
    stated.or_else(flux).or_else(slurm)
}

/// This process's share of its `cores`, of which a quota lets it keep `usable` busy.
pub fn own_share(cores: &Cores, usable: usize) -> usize {
    let Some((ranks, variable)) = local_ranks() else { return usable };
    // A rank that is bound to cores has them to itself. What the ranks share is a quota, or else
    // the launcher's cores.
    let has_quota = usable < cores.count();
    let shared = if has_quota { usable } else { Cores::of_launcher(variable).count().max(usable) };
    (shared / ranks.max(1)).clamp(1, usable)
}

/// Reads Slurm's list of tasks per node, such as `4(x2),3`.
fn tasks_on_node(list: &str, node: usize) -> Option<usize> {
    let counts = list.split(',').map_while(|item| {
        let (tasks, nodes) = item.trim_end_matches(')').split_once("(x").unwrap_or((item, "1"));
        Some(std::iter::repeat_n(tasks.parse().ok()?, nodes.parse().ok()?))
    });
    counts.flatten().nth(node)
}

#[test]
fn slurm_lists_repeat_counts() {
    let found = [0, 1, 2, 3].map(|node| tasks_on_node("4(x2),3", node));
    assert_eq!(found, [Some(4), Some(4), Some(3), None]);
}
