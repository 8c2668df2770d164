//! `iql graph` and `iql metrics`.

use std::io::{self, BufWriter, Write};
use std::mem::ManuallyDrop;
use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueEnum};
use iql::Options;
use iql::graph::{Architecture, EdgeKind, NodeIndex, NodeKind, Store, draw};
use iql::output::{write_graph, write_metrics_json, write_metrics_table, write_openlineage};
use iql::spelling::suggestion;
use itertools::Itertools;

use super::run::Parameters;
use super::runner::{new_session, watched};
use super::settings::TableOrJson;
use super::{Result, Stop, read_script};

#[derive(Args)]
pub struct Graph {
    #[command(flatten)]
    subject: Subject,
    /// How to write the graph
    #[arg(long, value_enum, default_value_t = GraphFormat::Json)]
    format: GraphFormat,
    /// Hide the attributes of this recordset or activity, or of all; may be repeated
    #[arg(long, value_name = "NAME", num_args = 0..=1, default_missing_value = "")]
    zoom_out: Vec<String>,
    /// Keep only what populates this target or activity; may be repeated
    #[arg(long, value_name = "TARGET")]
    major_flow: Vec<String>,
    /// Keep only the edges of this kind; may be repeated
    #[arg(long, value_name = "KIND", value_delimiter = ',', value_parser = edge_kind())]
    edges: Vec<EdgeKind>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum GraphFormat {
    /// A picture
    Svg,
    /// For Graphviz
    Dot,
    /// A Mermaid flowchart
    Mermaid,
    /// Nodes and edges
    Json,
    /// The lineage of columns
    Openlineage,
}

#[derive(Args)]
pub struct Metrics {
    #[command(flatten)]
    subject: Subject,
    /// How to print them
    #[arg(long, value_enum, default_value_t = TableOrJson::Table)]
    format: TableOrJson,
}

#[derive(Args)]
struct Subject {
    /// The script; `-` is standard input
    file: PathBuf,
    #[command(flatten)]
    parameters: Parameters,
}

fn edge_kind() -> impl TypedValueParser<Value = EdgeKind> {
    let named = |name: String| EdgeKind::ALL.into_iter().find(|kind| kind.name() == name).ok_or("no such kind");
    PossibleValuesParser::new(EdgeKind::ALL.map(EdgeKind::name)).try_map(named)
}

impl Subject {
    /// The process's exit frees memory faster than a drop does.
    fn architecture(&self) -> Result<ManuallyDrop<Architecture>> {
        let options = Options { parameters: self.parameters.given.clone(), ..Options::default() };
        let (script, mut session) = (read_script(&self.file)?, ManuallyDrop::new(new_session(options)?));
        let architecture = watched(&mut session, |session| session.graph(&script));
        architecture.map(ManuallyDrop::new).map_err(|errors| Stop::for_errors(&errors, &session))
    }
}

fn print(write: impl FnOnce(&mut BufWriter<io::StdoutLock>) -> io::Result<()>) -> Result {
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    write(&mut out).and_then(|()| out.flush()).map_err(Stop::of_output)
}

fn wrong_call(message: String) -> Stop {
    Stop::Fault(message).report();
    Stop::WrongCall
}

/// The recordset or activity with this name, among those of the kinds that a flag takes.
fn find(graph: &iql::graph::Graph, name: &str, what: &str, fits: impl Fn(NodeKind) -> bool) -> Result<NodeIndex> {
    let known = || graph.owners().filter(|(owner, _)| fits(graph[*owner].kind));
    known().find(|(_, known)| ***known == *name).map(|(owner, _)| owner).ok_or_else(|| {
        let hint = match suggestion(name, known().map(|(_, name)| name)) {
            Some(meant) => format!("; {meant}"),
            None if known().next().is_none() => String::new(),
            None => format!("; it has {}", known().take(20).map(|(_, name)| name).format(", ")),
        };
        wrong_call(format!("the graph has no {what} `{name}`{hint}"))
    })
}

impl Graph {
    pub fn execute(self) -> Result {
        let is_lineage = self.format == GraphFormat::Openlineage;
        if is_lineage && !(self.zoom_out.is_empty() && self.edges.is_empty()) {
            return Err(wrong_call("OpenLineage has only columns, so it takes no --zoom-out or --edges".into()));
        }
        let architecture = self.subject.architecture()?;
        let (whole, lineage) = (&architecture.graph, &architecture.lineage);
        let ends = self.major_flow.iter().map(|name| match is_lineage {
            true => lineage
                .iter()
                .map(|it| it.owner)
                .find(|owner| *whole[*owner].id == **name)
                .map_or_else(|| find(whole, name, "target", |kind| kind == NodeKind::Recordset(Store::Target)), Ok),
            false => find(whole, name, "target or activity", |kind| kind != NodeKind::Recordset(Store::Source)),
        });
        let ends: Vec<_> = ends.try_collect()?;
        for name in self.zoom_out.iter().filter(|name| !name.is_empty()) {
            find(whole, name, "recordset or activity", |_| true)?;
        }

        let flow = (!ends.is_empty()).then(|| architecture.major_flow(&ends));
        let graph = flow.as_ref().unwrap_or(whole);
        let is_chosen = |name: &str| self.zoom_out.iter().any(|chosen| chosen.is_empty() || chosen == name);
        let zoomed = (!self.zoom_out.is_empty()).then(|| graph.zoomed_out(is_chosen));
        let graph = zoomed.as_ref().unwrap_or(graph);
        let filtered = (!self.edges.is_empty()).then(|| graph.with_edges(&self.edges));
        let graph = filtered.as_ref().unwrap_or(graph);
        let edges = graph.edges().count();
        if edges > draw::MAX_EDGES && !matches!(self.format, GraphFormat::Json | GraphFormat::Openlineage) {
            let (most, hint) = (draw::MAX_EDGES, "draw less with --zoom-out, --major-flow or --edges");
            return Err(Stop::Fault(format!("the graph has {edges} edges, and a picture at most {most}; {hint}")));
        }
        print(|out| match self.format {
            GraphFormat::Svg => out.write_all(draw::svg(graph).as_bytes()),
            GraphFormat::Dot => out.write_all(draw::dot(graph).as_bytes()),
            GraphFormat::Mermaid => out.write_all(draw::mermaid(graph).as_bytes()),
            GraphFormat::Json => write_graph(out, graph),
            GraphFormat::Openlineage => {
                let outputs = lineage.iter().filter(|it| ends.is_empty() || ends.contains(&it.owner)).collect_vec();
                let job = self.subject.file.file_stem().filter(|stem| *stem != "-").unwrap_or("stdin".as_ref());
                write_openlineage(out, &architecture, &outputs, &job.to_string_lossy())
            }
        })
    }
}

impl Metrics {
    pub fn execute(self) -> Result {
        let architecture = self.subject.architecture()?;
        print(|out| match self.format {
            TableOrJson::Table => write_metrics_table(out, &architecture),
            TableOrJson::Json => write_metrics_json(out, &architecture),
        })
    }
}
