def test_the_demo_passes(project):
    steps = project.json("demo").json["steps"]
    assert {"plan", "resume", "verify", "cutover", "rollback", "cleanup"} < {
        s["command"] for s in steps
    }
