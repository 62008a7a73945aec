from kubewright.stacks import main

main()
