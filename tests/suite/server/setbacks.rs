//! Steps that never end, and look-ups and stylesheets that change under a running script.

use itertools::Itertools;

use super::served::{ADMIN, Served, eventually};
use super::{column, person};
use crate::cli::Folder;

const SYSTEMS: &str = "
    system hr { schema person = {id: int, pay: int} key (id); }
    system crm { schema contact = {id: int, pay: int} key (id); }";

fn stylesheet(templates: &str) -> String {
    format!(r#"<x:stylesheet version="1.0" xmlns:x="http://www.w3.org/1999/XSL/Transform">{templates}</x:stylesheet>"#)
}

#[test]
fn a_step_that_runs_away_parks_its_message_and_the_others_go_on() {
    // It takes 2 to the power of `pay` calls.
    let doubling = stylesheet(&format!(
        r#"<x:template match="/"><x:call-template name="t"><x:with-param name="n" select="*/pay"/></x:call-template><x:copy-of select="."/></x:template>
        <x:template name="t"><x:param name="n"/><x:if test="$n > 0">{}</x:if></x:template>"#,
        r#"<x:call-template name="t"><x:with-param name="n" select="$n - 1"/></x:call-template>"#.repeat(2)
    ));
    let tools = [
        r#"xslt "doubling.xsl""#,
        r"\p -> let s = [a.n | a <- all; a.n < p.pay] in
          {..p, pay: count [a | a <- s; b <- s; c <- s; d <- s; e <- s; f <- s; mod (a * b + c * d + e * f) 7 = 9]}",
    ];
    let numbers = format!("n\n{}", (1..=200).join("\n"));
    for tool in tools {
        let script = format!(r#"source all from "all.csv"; {SYSTEMS} dependency d = forwardAs(hr, crm, {tool});"#);
        let files = [("hub.iql", &*script), ("doubling.xsl", &doubling), ("all.csv", &numbers)];
        let served = Served::within(Folder::with(&files), &["--step-timeout", "2s"]);
        served.send("hr", &(0..20).map(|id| person(id, if id % 7 == 3 { 60 } else { 1 })).collect_vec());
        assert!(column(&served.take("crm", 17), "id").into_iter().eq((0..20).filter(|id| id % 7 != 3)), "{tool}");
        let parked = served.ask(ADMIN, "GET /parked").lines();
        assert_eq!(parked.iter().map(|it| &it["key"][0]).collect_vec(), [3, 10, 17]);
        assert!(parked.iter().all(|it| it["reason"].as_str().unwrap().contains("longer than 2s")), "{parked:?}");
    }
}

#[test]
fn messages_wait_in_order_for_a_look_up_that_changes_its_columns_or_is_away() {
    let script = format!(
        r#"source rates from "rates.csv"; {SYSTEMS}
        dependency d = forwardAs(hr, crm, \p -> {{..p, pay: p.pay * sum [r.rate | r <- rates]}});"#
    );
    let served = Served::within(Folder::with(&[("hub.iql", &script), ("rates.csv", "rate\n2\n")]), &[]);
    let send = |ids: [i64; 2]| served.send("hr", &ids.map(|id| person(id, id)));
    let pays = |count| column(&served.take("crm", count), "pay");
    served.folder.write("rates.csv", "note,rate\nnew,3\n");
    send([1, 2]);
    assert_eq!(pays(2), [3, 6]);

    served.folder.write("rates.csv", "factor\n5\n");
    send([3, 4]);
    eventually(|| served.metric("iql_script_refused") == Some(1));
    send([5, 6]);
    assert!(served.iql(&["queue", "parked"]).out.contains("the columns of rates.csv"));
    // The old script stays, and can read the file again once that is as it was.
    served.folder.write("hub.iql", "faulty");
    served.folder.write("rates.csv", "note,rate\nback,10\n");
    assert_eq!(pays(4), [30, 40, 50, 60]);

    std::fs::remove_file(served.folder.0.path().join("rates.csv")).unwrap();
    send([7, 8]);
    served.folder.write("rates.csv", "note,rate\nback,100\n");
    assert_eq!((pays(2), served.metric("iql_parked")), (vec![700, 800], Some(0)));
}

#[test]
fn a_function_keeps_its_stylesheet_until_a_new_one_is_loaded() {
    let paying = |pay| stylesheet(&format!(r#"<x:template match="/"><pay>{pay}</pay></x:template>"#));
    let script = format!(
        r#"{SYSTEMS} dependency d = forwardAs(hr, crm, \p -> {{..p, pay: toInt (xpath "/pay" (xslt "pay.xsl" (toXml "<p/>")))}});"#
    );
    let served = Served::within(Folder::with(&[("hub.iql", &script), ("pay.xsl", &paying(1))]), &[]);
    served.folder.write("pay.xsl", "<faulty");
    eventually(|| served.metric("iql_script_refused") == Some(1));
    served.send("hr", &[person(1, 0)]);
    served.folder.write("pay.xsl", paying(2));
    eventually(|| served.metric("iql_script_version") == Some(2));
    served.send("hr", &[person(2, 0)]);
    assert_eq!(column(&served.pending("crm"), "pay"), [1, 2]);
}
