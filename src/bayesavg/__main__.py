from bayesavg.cli import main

main()
