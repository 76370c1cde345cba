//! What a run writes, and what is shipped.

use crate::support::Place;

#[test]
fn hostile_guest_output_stays_text() {
    let place = Place::with_matrix(
        "kernels: {k: debian:6.12}\nprofiles: {default: {swap: none, probes: mine}}\nprobes: {mine: {command: tee /dev/console < text, files: text}}",
    );
    place.write("text", "calm\n");
    place.run("run --bless").exits(0);
    place.write(
        "text",
        b"</script><img src=x onerror=alert(1)>]]></failure>&amp;\n````\n# heading | cell\n\x1b[31m\x00\x07\xff\xfe\n",
    );
    let terminal = place.run("run --out out").exits(1).stdout;
    let [page, junit, summary] =
        ["index.html", "junit.xml", "summary.md"].map(|name| place.read(&format!("out/{name}")));
    for text in [&terminal, &page, &junit, &summary] {
        assert!(!text.contains(['\x1b', '\0', '\x07']));
    }

    assert!(!page.contains("<img") && page.matches("</script>").count() == page.matches("<script").count());
    let document = roxmltree::Document::parse(&junit).unwrap();
    let failure = document.descendants().find(|node| node.has_tag_name("failure")).unwrap();
    assert!(failure.text().unwrap().contains("+</script><img src=x onerror=alert(1)>]]></failure>&amp;\n"));
    let [before, fenced, after] = summary.split("`````").collect::<Vec<_>>()[..] else { panic!("{summary}") };
    assert!(fenced.contains("+# heading | cell") && !before.contains("<img") && !after.contains("<img"));

    place.run("report out --out again").exits(0);
    assert!(place.read("again/index.html") == page && place.read("again/junit.xml") == junit);
}

#[test]
fn the_tarball_has_a_rig_that_works_alone() {
    let place = Place::new();
    let listing = place.shell("tar -xvf \"$(\"$PEAKRIG\" dist --out .)\" --strip-components 1; bin/peakrig probe --kernel 6.12; bin/peakrig-probe --help").exits(0);
    listing
        .says("verdict: pass")
        .says("share/man/man1/peakrig-run.1")
        .says("share/bash-completion/completions/peakrig");
}
