use std::ops::ControlFlow;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    let arguments: Vec<String> = std::env::args().collect();
    let script = match &*arguments[2] {
        "-e" => iql::Script::new("-e", &arguments[3]),
        path => iql::Script::read(path.as_ref()).unwrap(),
    };
    let limit = arguments.iter().position(|flag| flag == "--limit").map(|at| arguments[at + 1].parse().unwrap());
    let timing = arguments.iter().any(|flag| flag == "--timing");
    let mut session = iql::Session::new(iql::Options { limit, ..Default::default() }).unwrap();
    let result = session.run(&script, |outcome| {
        iql::output::write_json(&mut std::io::stdout(), &outcome, timing).unwrap();
        ControlFlow::Continue(())
    });
    if let Err(errors) = result {
        errors.iter().for_each(|error| eprint!("{}", session.render(error, false)));
        std::process::exit(1);
    }
}
