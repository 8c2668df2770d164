//! XRL+ scripts, as text and as dependencies.

use super::*;
use crate::cli::Ran;

const WAIT: &str = r#"<message_event system="a" xml_out="m"/>"#;

#[test]
fn a_script_in_the_second_papers_style_loads_and_prints() {
    let stylesheet =
        r#"<picking job="{/job/@no}" xsl:version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform"/>"#;
    let folder = Folder::with(&[("flows/copy.xslt", stylesheet)]);
    let xrl = r#"<?xml version="1.0" encoding="ISO8859-2"?>
        <xrl:ROUTE id="picking" created_by="?" creation_date="02-01-2027"><xrl:SEQUENCE>
          <xrl:WAIT sync="1"><xrl:MESSAGE_EVENT source="ERP" type="job" name="?"/></xrl:WAIT>
          <xrl:TRANSFORM subject="?" template="copy.xslt" name="t-1"/>
          <xrl:PROPAGATE subject="t-1" destination="WHQ"/>
          <xrl:PROPAGATE subject="?" destination="HQ"/>
        </xrl:SEQUENCE></xrl:ROUTE>"#;
    // In that encoding, the byte B3 is `ł`.
    let body = xrl.replace("\"?\"", "\"\0\"").bytes().map(|byte| if byte == 0 { 0xb3 } else { byte }).collect_vec();
    folder.write("flows/pick.xrl", body);
    let systems = r#"system ERP { schema job = xml; } system WH { schema list = {job: int}; } system H { schema job = xml; }
        system HQ { schema job = xml; } dependency d = xrl "flows/pick.xrl";"#;
    let sends = r#"send ERP insert "<job no='1'/>";
        receive WH;  #> insert 1
        receive H;  #>
        receive HQ;  #> insert <job no='1'/>"#;
    expect_in(&folder, &format!("{systems}{sends}"));

    let route = r#"route picking {
  wait ERP.job as ł;
  transform ł with xslt "copy.xslt" as `t-1`;
  propagate `t-1` to WH;  # the queue WHQ
  propagate ł to H;  # the queue HQ
}
"#;
    assert_eq!(folder.iql(&["xrl", "flows/pick.xrl"]), Ran::new(0, route, ""));

    let mut session = Session::new(Options::default()).unwrap();
    session.network(&script(&folder, systems)).unwrap();
    assert!(!session.is_stale());
    folder.write("flows/pick.xrl", "<route/>");
    assert!(session.is_stale());
}

#[test]
fn every_element_is_a_step_of_a_route() {
    let xrl = r#"<Route xmlns:h="urn:hr" name="all">
      <!-- A comment is left out. -->
      <Wait_All>
        <Message_Event System="a" Schema="x" XML_OUT="p" by="/x/id"/>
        <message_event system="b" schema="y" by="/y/id"/>
        <timeout time="PT1H30M" type="s_relative"><stop/></timeout>
      </Wait_All>
      <parallel_sync>
        <sequence><filter xml_in="p" xml_out="q" xpath="/x/n > 1"/><propagate system="out" schema="o"/></sequence>
        <parallel_no_sync><task name="t" address="./tell" role="clerk" doc_read="p"><arg value="a b"/></task></parallel_no_sync>
        <wait_any><timeout time="90"><propagate system="other" action="Update" on_conflict="newest n"/></timeout></wait_any>
      </parallel_sync>
      <parallel_part_sync number="1"><task command="tell --all"/><transform xpath="/*"/></parallel_part_sync>
      <parallel_part_sync_cancel number="1"><timeout time="2030-01-01 10:00"/></parallel_part_sync_cancel>
      <any_sequence><choice><message_event system="c" by="/z/id"/></choice></any_sequence>
      <wait sync="2">
        <message_event system="a" name="for"/><message_event system="b"/><message_event system="c"/>
        <timeout time="2030-01-01" type="absolute"/>
      </wait>
      <wait_any><message_event system="a" name="r"/><message_event system="b" name="s"/></wait_any>
      <while_do condition="/x/n &lt; 3" subject="for"><wait_any><message_event system="a" name="for"/></wait_any></while_do>
      <condition condition="not(/h:person)" xml="p">
        <false><terminate/></false>
        <true><propagate xml="p" system="b"/></true>
        <true><propagate xml="p" system="c"/></true>
      </condition>
    </Route>"#;
    let route = r#"route all {
  wait all {
    a.x as p by xpath "/x/id";
    b.y as y by xpath "/y/id";
  } timeout "1 hours 30 minutes" {
    stop;
  }
  parallel {
    sequence {
      filter p with xpath "/x/n > 1" as q;
      propagate q to out.o;
    }
    parallel none {
      exec ["./tell", "a b"] with p;
    }
    sequence {
      wait for "90 seconds";
      propagate y to other as update on conflict newest n;
    }
  }
  parallel first 1 {
    exec ["tell", "--all"] with y;
    transform y with xpath "/*";
  }
  parallel first 1 cancel {
    sequence {
      wait until "2030-01-01 10:00";
    }
  }
  any order {
    choice {
      wait c as c by xpath "/z/id";
    }
  }
  wait first 2 {
    a as `for`;
    b as b;
    c as c;
  } timeout until "2030-01-01";
  wait any {
    a as r;
    b as s;
  }
  while (`for` with xpath "/x/n < 3") {
    wait a as `for`;
  }
  if (p with xpath "xmlns(h=urn:hr) not(/h:person)") {
    parallel {
      sequence {
        propagate p to b;
      }
      sequence {
        propagate p to c;
      }
    }
  } else {
    terminate;
  }
}
"#;
    let folder = Folder::with(&[("all.xrl", xrl)]);
    assert_eq!(folder.iql(&["xrl", "all.xrl"]), Ran::new(0, route, ""));
    let systems = format!(r#"{SYSTEMS} dependency d = xrl "all.xrl";"#);
    assert_eq!(Session::new(Options::default()).unwrap().check(&script(&folder, &systems)), []);
}

#[test]
fn one_script_serves_several_dependencies() {
    let xrl = r#"<route><sequence>
      <wait_all><message_event system="$from"/></wait_all>
      <condition condition="/*/{field} >= $least and /*/id != ${but}">
        <true><propagate system="%to%"/></true>
        <false><wait_all><timeout time="{hours} hours" type="relative"><propagate destination="%to%Q"/></timeout></wait_all></false>
      </condition>
    </sequence></route>"#;
    expect_in(
        &Folder::with(&[("t.xrl", xrl)]),
        &format!(
            r#"{SYSTEMS}
            dependency d = xrl "t.xrl" with {{from: "a", to: "out", field: "n", least: 5, but: -1, hours: 1}};
            dependency e = xrl "t.xrl" with {{from: "a", to: "other", field: "id", least: 1, but: 2, hours: 3}};
            send a insert [{{id: 1, n: 1}}, {{id: 2, n: 5}}];
            receive out;  #> insert 2,5
            advance "2 hours";
            receive out;  #> insert 1,1
            receive other;  #> insert 1,1"#
        ),
    );
}

#[test]
fn a_value_is_never_read_as_markup_or_as_a_path() {
    let xrl = r#"<route><message_event system="s"/><filter xpath="/r/text = $v and /r/text = '{v}' and /r/text = %v%"/><transform xpath="/r"/><propagate system="t"/></route>"#;
    expect_in(
        &Folder::with(&[("t.xrl", xrl)]),
        r#"system s { schema r = {id: int, text: string}; } system t { schema r = {id: int}; }
        let odd = "' or '1' = \"1\"/><stop/>\"; stop; {v} \\";
        dependency d = xrl "t.xrl" with {v: odd};
        send s insert [{id: 1, text: "1"}, {id: 2, text: odd}];
        receive t;  #> insert 2"#,
    );
}

#[test]
fn the_command_takes_values_as_parameters() {
    let folder =
        Folder::with(&[("t.xrl", r#"<route><message_event system="{s}"/><filter xpath="*[$n] = $code"/></route>"#)]);
    let route = "route t {\n  wait `a; b` as `a; b`;\n  filter `a; b` with xpath \"*[2] = '007'\";\n}\n";
    let given = ["xrl", "t.xrl", "--param", "s=a; b", "--param", "n=2", "--param", "code=007", "--param", "more=1"];
    assert_eq!(folder.iql(&given[..8]), Ran::new(0, route, ""));
    assert_eq!([&given[..], &given[..6], &["xrl", "none.xrl"]].map(|call| folder.iql(call).status), [2, 1, 1]);
}

#[test]
fn an_error_points_into_the_xml() {
    let lines = r#"
        <filtre xpath="1"/>  =>  t.xrl:3:1 … did you mean `filter`
        <filter xpth="1"/>  =>  t.xrl:3:15 … did you mean `xpath`
        <filter/>  =>  t.xrl:3:1 … needs the attribute `xpath`
        <filter xml_in="m" subject="m" xpath="1"/>  =>  mean the same
        <filter xpath="1"><stop/></filter>  =>  cannot stand in `filter`
        <filter xpath="/é[size(n)]"/>  =>  t.xrl:3:19
        <filter xpath='"é"&#32;"é'/>  =>  t.xrl:3:
        <filter xpath="/x/n > $limit"/>  =>  t.xrl:3:16 … `limit` has no value
        <filter xpath="1">  =>  not well-formed
        words  =>  text cannot stand
        <propagate xml="n" system="out"/>  =>  t.xrl:3:17 … no message `n` … for this dependency
        <propagate system="outt"/>  =>  t.xrl:3:20 … did you mean `out`
        <propagate system="out" action="insert; stop"/>  =>  t.xrl:3:33
        <propagate system=""/>  =>  is empty
        <transform xslt="none.xslt"/>  =>  t.xrl:3:18 … none.xslt
        <stop/><propagate system="out"/>  =>  t.xrl:3:8 … never run
        <parallel_part_sync number="2"><stop/></parallel_part_sync>  =>  t.xrl:3:1 … never finish
        <parallel_part_sync number="1 cancel"/>  =>  whole number
        <wait_all><timeout time="soon"/></wait_all>  =>  t.xrl:3:26 … not a length of time
        <timeout time="1"/><timeout time="2" type="s_relative"/>  =>  the instance's start
        <wait_all><event_ref name="e"/></wait_all>  =>  `message_event`
        <wait_any><message_event system="b"/><message_event system="c"/></wait_any><propagate system="out"/>  =>  the latest
        <task address="desk@example.org"/>  =>  runs a program
    "#;
    let folder = Folder::with(&[]);
    let check = |session: &mut Session, xml: &str, with: &str| {
        folder.write("t.xrl", format!("<route>\n{WAIT}\n{xml}\n</route>"));
        session.check(&script(&folder, &format!("{SYSTEMS} dependency d = xrl \"t.xrl\" {with};")))
    };
    expect_errors(lines, |session, xml| check(session, xml, ""));
    let deep = ["<choice>", "</choice>"].map(|tag| tag.repeat(1500)).concat();
    expect_errors(&format!("{deep}  =>  may nest"), |session, xml| check(session, xml, ""));
    let values = r#"
        with {f: "n", more: 1}  =>  no placeholder `more`
        with {f: "n | /*"}  =>  stands for a name
        with {f: [1]}  =>  a single value
        with 5  =>  a record
    "#;
    expect_errors(values, |session, with| check(session, r#"<filter xpath="/x/{f}"/>"#, with));
}
