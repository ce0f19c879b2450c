from fairwatch.cli import main

main(prog_name="fairwatch")
